"""A node warms models ahead of their jobs, and then needs neither the store nor its own luck."""

import os
import subprocess

import pytest

from .harness.cases import STREAMED
from .harness.checkpoints import Recipe
from .harness.programs import PATIENCE_SECONDS, wait_until

MODEL = "streamed"
WORK = {"tokens": STREAMED.prompt(4), "max_tokens": 4, "ignore_eos": True, "memory": "48MiB"}


def tokens(programs, node):
    return programs.generate(MODEL, daemon=node.address, **WORK)["tokens"]


def hide_store(programs):
    return programs.store.rename(programs.home / "unmounted")


def test_a_warm_model_runs_with_the_store_gone_and_after_a_restart(programs, start_node, expected):
    node = start_node(disk="256MiB")
    assert "0% warm" in node.refusal("status", warm=MODEL)
    job = node.ask("warm", MODEL)
    assert (job["state"], job["tier"], job["done_bytes"]) == ("done", "disk", job["total_bytes"])
    hide_store(programs)
    assert tokens(programs, node) == expected(WORK)
    node.kill()
    node.start()
    assert node.ask("status", warm=MODEL, tier="disk")["name"] == MODEL
    assert tokens(programs, node) == expected(WORK)
    status = node.status()
    assert status["bytes_from_origin"] == 0
    assert status["origin_stalled_seconds"] > 0
    assert "cannot reach" in programs.attempt("shardctl doctor", daemon=node.address).stdout
    assert not programs.store.exists()


def test_a_model_warm_in_ram_is_never_read_again(programs, start_node, expected):
    node = start_node(ram="256MiB")
    assert node.ask("warm", MODEL)["tier"] == "ram"
    read = node.status()["bytes_read"]
    hide_store(programs)
    assert tokens(programs, node) == expected(WORK)
    assert node.status()["bytes_read"] == read
    assert node.ask("evict", MODEL)["ram_bytes_freed"] == read
    assert node.share(MODEL, "ram") == 0


def flip(file):
    with file.open("r+b") as opened:
        opened.seek(-8192, os.SEEK_END)
        opened.write(b"damage")


def swap(file):
    """Gives it the content of another tensor of the same size."""
    twin = next(other for other in file.parent.glob(f"*{file.suffix}") if other != file)
    file.write_bytes(twin.read_bytes())


@pytest.mark.parametrize("harm", [flip, swap, os.remove, lambda file: os.truncate(file, 5000)])
def test_a_bad_cached_copy_is_fetched_again(programs, start_node, expected, harm):
    node = start_node(disk="256MiB")
    node.ask("warm", MODEL)
    for file in node.cached_files()[:4]:
        harm(file)
    assert tokens(programs, node) == expected(WORK)
    status = node.status()
    assert status["disk_errors"] > 0
    assert 0 < status["bytes_from_origin"] < status["bytes_from_disk"]


def test_deleted_files_are_noticed_and_warmed_again(start_node):
    node = start_node(disk="256MiB")
    total = node.ask("warm", MODEL)["total_bytes"]
    node.cached_files()[0].unlink()
    assert "% warm" in node.refusal("status", warm=MODEL)
    node.ask("warm", MODEL)
    assert node.share(MODEL, "disk") == 1
    assert total < node.status()["bytes_from_origin"] < 1.5 * total


def test_a_failed_cache_disk_costs_only_speed(programs, start_node, expected):
    node = start_node(disk="256MiB")
    (node.state / "disk").rmdir()
    (node.state / "disk").write_text("no longer a folder")
    assert tokens(programs, node) == expected(WORK)
    assert "the disk tier cannot keep it" in node.refusal("warm", MODEL)


def test_a_disk_of_half_the_model_keeps_its_share_through_passes(programs, start_node, expected):
    size = programs.json("shardctl show", MODEL)["bytes"]
    node = start_node(disk=size // 2, ram="32MiB")
    assert tokens(programs, node) == expected(WORK)
    kept = node.cached_files()
    assert tokens(programs, node) == expected(WORK)
    assert set(node.cached_files()) == set(kept)
    assert 0.45 * size < sum(file.stat().st_blocks * 512 for file in kept) <= 0.51 * size


@pytest.mark.parametrize("tier", ["disk", "ram"])
def test_what_cannot_fit_fails_at_once_with_the_sizes(start_node, tier):
    node = start_node(disk="32MiB", ram="32MiB")
    assert "which has 32.0 MiB" in node.refusal("warm", MODEL, tier=tier)
    assert node.status()["bytes_read"] == 0


def test_a_job_can_be_left_and_joined_and_outlasts_a_kill(start_node):
    node = start_node(disk="256MiB")
    job = node.ask("warm", MODEL, rate="30MB", detach=True)
    assert node.ask("warm", MODEL, rate="30MB", detach=True)["id"] == job["id"]
    wait_until(lambda: node.share(MODEL, "disk") > 0)
    with node.programs.start("shardctl jobs watch", job["id"], daemon=node.address) as watcher:
        node.kill()
        node.start()
        assert watcher.wait(PATIENCE_SECONDS) == 0, watcher.stderr.read()
    assert node.share(MODEL, "disk") == 1
    assert node.status()["bytes_from_origin"] < job["total_bytes"]


def test_a_job_can_be_cancelled(start_node):
    node = start_node(disk="256MiB")
    job = node.ask("warm", MODEL, rate="1KB", detach=True)
    assert "cancel it first" in node.refusal("evict", MODEL)
    assert node.ask("jobs cancel", job["id"])["state"] == "cancelled"
    assert "cancelled" in node.refusal("jobs watch", job["id"])
    assert [entry["state"] for entry in node.ask("jobs")["jobs"]] == ["cancelled"]
    assert node.status()["disk_pinned"] == 0


def test_a_job_yields_to_inference(programs, start_node):
    node = start_node(disk="256MiB")
    node.ask("warm", MODEL, rate="1KB", detach=True)
    work = WORK | {"max_tokens": 2000}
    with programs.start("infer-client generate", MODEL, daemon=node.address, **work):
        wait_until(lambda: node.ask("jobs")["jobs"][0]["message"] == "yielding to inference")
        (session,) = node.status()["sessions"]
    assert (session["model"], session["transport"]) == (MODEL, "shared memory")


@pytest.mark.parametrize("tier", ["disk", "ram"])
def test_a_pin_keeps_its_room_through_a_restart_until_it_is_dropped(start_node, tier):
    node = start_node(disk="256MiB", ram="256MiB")
    node.ask("warm", MODEL, tier=tier, pin="1h")
    node.kill()
    node.start()
    wait_until(lambda: node.share(MODEL, tier) == 1 and node.status()["jobs_running"] == 0)
    key = {"disk": "disk_pinned", "ram": "ram_leased"}[tier]
    status = node.status()
    assert status[key] >= status["models"][0]["pins"][0]["bytes"]
    node.ask("unpin", MODEL)
    assert node.status()[key] == 0
    assert node.share(MODEL, tier) == 1
    assert "no pin" in node.refusal("unpin", MODEL)


def test_a_pinned_model_is_not_evicted_until_its_pin_expires(programs, start_node, checkpoint):
    small = programs.json("shardctl import", checkpoint(Recipe()), name="small")["bytes"]
    probe = start_node(disk="256MiB")
    probe.ask("warm", MODEL)
    node = start_node(disk=probe.status()["disk_used"] + small // 2)
    node.ask("warm", "small", pin="1h")
    assert "pinned" in node.refusal("warm", MODEL)
    node.ask("unpin", "small")
    node.ask("warm", "small", pin="0.2s")
    wait_until(lambda: node.status()["disk_pinned"] == 0)
    node.ask("warm", MODEL)
    assert node.share("small", "disk") < 1


def test_a_user_may_pin_only_so_much(start_node):
    node = start_node(disk="256MiB", pin_limit="1MiB")
    assert "--pin-limit" in node.refusal("warm", MODEL, pin="1h")
    assert node.status()["disk_pinned"] == 0


def test_a_replaced_model_is_no_longer_warm(programs, start_node, checkpoint):
    node = start_node(disk="256MiB")
    node.ask("warm", MODEL)
    programs.run("shardctl import", checkpoint(Recipe()), name=MODEL, replace=True)
    assert "0% warm" in node.refusal("status", warm=MODEL)


@pytest.mark.parametrize("command", ["warm m", "unpin m", "evict m", "jobs"])
def test_these_need_a_running_daemon(programs, command):
    assert "needs a running daemon" in programs.error(f"shardctl {command}")


def hang(file):
    """Opening a pipe with no writer blocks, as opening a file on a hung NAS does."""
    saved = file.rename(file.with_name(f".{file.name}"))
    os.mkfifo(file)
    return saved


def largest_object(programs):
    return max(programs.store.glob("objects/*/*"), key=lambda file: file.stat().st_size)


def test_a_job_waits_out_a_hung_store_which_blocks_nothing_else(
    programs, start_node, checkpoint, expected
):
    programs.run("shardctl import", checkpoint(Recipe()), name="small")
    node = start_node(disk="256MiB")
    node.ask("warm", "small")
    stuck = largest_object(programs)
    saved = hang(stuck)
    with programs.start("infer-client generate", MODEL, daemon=node.address, **WORK) as client:
        said = [client.stderr.readline() for _ in range(2)]
        assert b"waiting for the store" in said[-1], said
        assert node.status()["origin_stalled_seconds"] > 0
        assert programs.generate("small", daemon=node.address, tokens=[1], max_tokens=1)["tokens"]
        pipe = stuck.rename(programs.home / "pipe")
        saved.rename(stuck)
        os.close(os.open(pipe, os.O_RDWR))
        out, err = client.communicate(timeout=PATIENCE_SECONDS)
    assert client.returncode == 0, err
    assert [int(token) for token in out.replace(b",", b" ").split()] == expected(WORK)


def test_a_job_waits_for_a_store_that_comes_back(programs, start_node):
    node = start_node(disk="256MiB")
    hidden = hide_store(programs)
    with programs.start("shardctl warm", MODEL, daemon=node.address) as job:
        wait_until(lambda: "is it mounted" in node.log())
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(0.3)
        hidden.rename(programs.store)
        assert job.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize("trouble", [hide_store, lambda programs: hang(largest_object(programs))])
def test_the_wait_has_a_time_out(programs, start_node, trouble):
    node = start_node(store_timeout="1s")
    trouble(programs)
    message = programs.error("infer-client generate", MODEL, daemon=node.address, **WORK)
    assert "--store-timeout" in message
