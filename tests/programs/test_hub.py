"""Models come from the Hub once, checked, and are then there offline."""

import json
import os
import signal
import threading

import pytest
import torch

from .harness.hub import DESCRIPTION, OTHER_WEIGHTS, WEIGHTS, Fault, Hub, Refusal, digests
from .harness.programs import PATIENCE_SECONDS, wait_until


def assert_is_whole(programs, published):
    programs.run("shardctl import", published, name="local")
    assert digests(programs, Hub.ID) == digests(programs, "local")


def models(programs):
    return [model["name"] for model in programs.json("shardctl list")["models"]]


def half_of(hub):
    return len(hub.files[WEIGHTS]) // 2


def second_half(hub):
    return f"bytes={half_of(hub)}-{len(hub.files[WEIGHTS]) - 1}"


def wait_for_half(programs, hub):
    def is_half(file):
        return file.stat().st_size == half_of(hub)

    return wait_until(lambda: next(filter(is_half, programs.store.rglob(WEIGHTS)), None))


def is_group_gone(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False


def kill_half_way(programs, hub):
    """Gives the partial file that an import leaves when it is killed along with its daemon."""
    hub.faults[WEIGHTS] = [Fault.STALL]
    with programs.start("shardctl import", Hub.ID, streams={"process_group": 0}) as process:
        partial = wait_for_half(programs, hub)
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: is_group_gone(process.pid))
    hub.forget()
    return partial


@pytest.mark.parametrize("lists_hashes", [True, False])
def test_an_import_records_its_commit_and_equals_the_folder(programs, hub, published, lists_hashes):
    hub.lists_hashes = lists_hashes
    size = sum(map(len, hub.files.values()))
    hub.files["pytorch_model.bin"] = b"the same weights again"
    report = programs.json("shardctl import", Hub.ID)
    assert report["origin"] == f"{Hub.ID}@{Hub.COMMIT}"
    assert report["bytes_downloaded"] == size
    assert not any("pytorch_model.bin" in request.path for request in hub.requests)
    assert_is_whole(programs, published)


def test_an_import_takes_about_one_request_for_each_file(programs, hub):
    programs.run("shardctl import", Hub.ID)
    # The description, and the index once more to choose the files.
    assert len(hub.requests) <= len(hub.files) + 2


def test_files_are_downloaded_at_the_same_time(programs, hub):
    hub.barrier = threading.Barrier(2)
    programs.run("shardctl import", Hub.ID)
    assert not hub.barrier.broken


@pytest.mark.parametrize("ref", ["dev", "v1.0", "refs/pr/1", None])
def test_a_revision_is_a_branch_a_tag_a_pull_request_or_a_commit(programs, hub, ref):
    commit = hub.commit(ref, {"LICENSE": b"Do as you like."})
    report = programs.json("shardctl import", Hub.ID, revision=ref or commit)
    assert report["origin"] == f"{Hub.ID}@{commit}"
    assert "LICENSE" in hub.sent


def test_the_client_imports_once_and_then_resolves_offline(programs, hub, published):
    expected = programs.logits(published, "Hello")
    assert torch.equal(programs.logits(Hub.ID, "Hello"), expected)
    assert models(programs) == [Hub.ID]
    hub.forget()
    assert torch.equal(programs.logits(Hub.ID, "Hello"), expected)
    assert hub.requests == []


def test_a_plan_downloads_no_weights(programs, hub, published):
    assert programs.plan(Hub.ID)["weight_bytes"] == programs.plan(published)["weight_bytes"]
    assert sum(hub.sent.values()) < half_of(hub)
    assert models(programs) == []


def test_a_dry_run_says_what_it_would_download(programs, hub):
    report = programs.json("shardctl import", Hub.ID, dry_run=True)
    assert report["bytes_downloaded"] == sum(map(len, hub.files.values()))
    assert sum(hub.sent.values()) < half_of(hub)
    assert models(programs) == []


def test_a_running_daemon_imports_with_the_callers_token(programs, hub):
    hub.restrict("private")
    with programs.daemon() as daemon:
        programs.environment["HF_TOKEN"] = hub.token
        imported = programs.json("shardctl import", Hub.ID, daemon=daemon.address(), share=True)
        shown = programs.json("shardctl show", Hub.ID, daemon=daemon.address())
    assert shown["id"] == imported["id"]


@pytest.mark.parametrize("fault", [Fault.BREAK, Fault.STALL])
def test_a_download_that_breaks_or_stalls_is_resumed(programs, hub, published, fault):
    programs.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "1"
    hub.faults[WEIGHTS] = [fault]
    programs.run("shardctl import", Hub.ID)
    assert hub.ranges_of(WEIGHTS)[-1] == second_half(hub)
    assert_is_whole(programs, published)


def test_a_download_goes_on_for_as_long_as_it_makes_progress(programs, hub):
    hub.faults[WEIGHTS] = [Fault.BREAK] * 8
    programs.run("shardctl import", Hub.ID)
    assert hub.sent[WEIGHTS] == len(hub.files[WEIGHTS])


@pytest.mark.parametrize("fault", [Fault.IGNORE_RANGE, Fault.WRONG_RANGE])
def test_a_range_answered_from_the_start_does_no_harm(programs, hub, published, fault):
    hub.faults[WEIGHTS] = [Fault.BREAK, fault]
    programs.run("shardctl import", Hub.ID)
    assert hub.faults[WEIGHTS] == []
    assert_is_whole(programs, published)


def test_an_expired_link_is_signed_anew(programs, hub):
    hub.faults[WEIGHTS] = [Fault.BREAK, Refusal(403)]
    programs.run("shardctl import", Hub.ID)
    links = {request.path for request in hub.network.requests if request.path.endswith(WEIGHTS)}
    assert len(links) == 3
    assert hub.sent[WEIGHTS] == len(hub.files[WEIGHTS])


def test_a_description_that_breaks_off_is_asked_for_again(programs, hub):
    hub.faults[DESCRIPTION] = [Fault.BREAK, Refusal(503)]
    programs.run("shardctl import", Hub.ID)
    assert hub.faults[DESCRIPTION] == []


@pytest.mark.parametrize("headers", [{"RateLimit": '"resolvers";r=0;t=1'}, {"Retry-After": 1}])
def test_a_rate_limit_is_waited_out(programs, hub, headers):
    hub.faults["config.json"] = [Refusal(429, headers)]
    assert "wait for 1s" in programs.run("shardctl import", Hub.ID).stderr
    assert models(programs) == [Hub.ID]


def test_a_rate_limit_that_lasts_is_reported(programs, hub):
    hub.faults[DESCRIPTION] = [Refusal(429)] * 100
    message = programs.error("shardctl import", Hub.ID)
    assert "429" in message
    assert "HF_TOKEN" in message
    assert len(hub.requests) == 5


@pytest.mark.parametrize("wait", [Fault.SILENCE, Refusal(429, {"Retry-After": 300})], ids=str)
def test_a_daemon_gives_up_a_waiting_download_when_its_caller_goes(programs, hub, wait):
    programs.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = str(10 * PATIENCE_SECONDS)
    hub.faults[WEIGHTS] = [wait]
    # Leaving the block waits for the daemon to finish its work and exit.
    with (
        programs.daemon() as daemon,
        programs.start("shardctl import", Hub.ID, daemon=daemon.address()),
    ):
        wait_until(lambda: not hub.faults[WEIGHTS])
    assert len(hub.ranges_of(WEIGHTS)) == 1
    assert models(programs) == []


def test_a_failed_download_ends_the_others(programs, hub):
    programs.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = str(10 * PATIENCE_SECONDS)
    hub.faults[WEIGHTS] = [Fault.STALL]
    hub.faults[OTHER_WEIGHTS] = [Fault.BREAK, Refusal(404)]
    assert OTHER_WEIGHTS in programs.error("shardctl import", Hub.ID)


def test_a_killed_download_is_resumed(programs, hub, published):
    kill_half_way(programs, hub)
    programs.run("shardctl import", Hub.ID)
    assert hub.ranges_of(WEIGHTS) == [second_half(hub)]
    assert list(programs.store.rglob(WEIGHTS)) == []
    assert_is_whole(programs, published)


@pytest.mark.parametrize("halves", [1, 2, 3])
def test_a_partial_file_that_lost_its_content_is_fetched_again(programs, hub, published, halves):
    partial = kill_half_way(programs, hub)
    partial.write_bytes(bytes(len(hub.files[WEIGHTS]) * halves // 2))
    programs.run("shardctl import", Hub.ID)
    assert hub.ranges_of(WEIGHTS)[-1].startswith("bytes=0-")
    assert_is_whole(programs, published)


@pytest.mark.parametrize("lists_hashes", [True, False])
@pytest.mark.parametrize(
    ("name", "kind"),
    [(WEIGHTS, "SHA-256"), ("config.json", "SHA-1"), ("model.safetensors.index.json", "SHA-1")],
)
def test_a_file_that_fails_its_hash_is_not_kept(programs, hub, name, kind, lists_hashes):
    hub.lists_hashes = lists_hashes
    hub.tampered[name] = hub.files[name][:-4] + b"oops"
    message = programs.error("shardctl import", Hub.ID)
    assert name in message
    assert kind in message
    assert models(programs) == []
    assert list(programs.store.rglob(name)) == []
    hub.tampered.clear()
    programs.run("shardctl import", Hub.ID)


@pytest.mark.parametrize("kind", ["gated", "private"])
def test_a_restricted_model_needs_the_token(programs, hub, kind):
    hub.restrict(kind)
    assert "HF_TOKEN" in programs.error("shardctl import", Hub.ID)
    programs.environment["HF_TOKEN"] = hub.token
    assert programs.json("shardctl import", Hub.ID)["name"] == Hub.ID


@pytest.mark.parametrize("kind", ["gated", "private"])
def test_a_restricted_model_enters_a_shared_store_only_with_share(programs, hub, kind):
    programs.run("shardctl init", programs.store, group=os.getgid())
    hub.restrict(kind)
    programs.environment["HF_TOKEN"] = hub.token
    assert "--share" in programs.error("shardctl import", Hub.ID)
    assert hub.network.requests == []
    assert programs.json("shardctl import", Hub.ID, share=True)["name"] == Hub.ID


@pytest.mark.usefixtures("hub")
def test_a_public_model_enters_a_shared_store(programs):
    programs.run("shardctl init", programs.store, group=os.getgid())
    assert programs.json("shardctl import", Hub.ID)["name"] == Hub.ID


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_token_goes_to_the_hub_and_nowhere_else(programs, hub, host):
    hub.restrict("gated")
    hub.lists_hashes = False
    hub.network.url = f"http://{host}:{hub.network.server_port}"
    hub.faults[WEIGHTS] = [Fault.BREAK, Refusal(403), Refusal(404)]
    programs.environment["HF_TOKEN"] = hub.token
    runs = [programs.attempt("shardctl import", Hub.ID, json=True) for _ in range(2)]
    assert [run.returncode for run in runs] == [1, 0]

    assert all(hub.token in request.headers["Authorization"] for request in hub.requests)
    assert {request.method for request in hub.network.requests} == {"HEAD", "GET"}
    assert not any("Authorization" in request.headers for request in hub.network.requests)
    assert hub.token not in repr(hub.network.requests) + repr(runs)
    for file in filter(os.path.isfile, programs.home.rglob("*")):
        assert hub.token.encode() not in file.read_bytes(), file


def test_a_token_that_would_break_its_header_is_refused_unseen(programs, hub):
    programs.environment["HF_TOKEN"] = "walrus\r\nX-Other: 1"
    message = programs.error("shardctl import", Hub.ID)
    assert "token" in message
    assert "walrus" not in message
    assert hub.requests == []


def test_file_names_from_the_hub_stay_inside_the_store(programs, hub):
    outside = programs.home / "outside.model"
    names = [str(outside), "../../../outside.model", "sub/vocab.txt", "vocab.\0", "..", ""]
    hub.files |= dict.fromkeys(names, b"text")
    programs.run("shardctl import", Hub.ID)
    assert not hub.sent.keys() & names
    assert list(programs.home.rglob("outside.model")) == []


def test_an_index_cannot_name_a_file_outside_the_top_folder(programs, hub):
    name = "../outside.safetensors"
    hub.files[name] = hub.files[WEIGHTS]
    hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": {"a": name}}).encode()
    assert name in programs.error("shardctl import", Hub.ID)
    assert hub.network.requests == []


@pytest.mark.parametrize("change", [{"sha": "../../elsewhere"}, {"sha": 7}, {"siblings": [3]}])
def test_a_malformed_description_is_refused(programs, hub, change):
    hub.description |= change
    assert "description" in programs.error("shardctl import", Hub.ID)
    assert len(hub.requests) == 1


@pytest.mark.usefixtures("hub")
def test_an_unknown_repository_or_revision_is_named(programs):
    assert "lab/walrus" in programs.error("shardctl import", "lab/walrus")
    assert "revision" in programs.error("shardctl import", Hub.ID, revision="v9")


def test_offline_mode_sends_nothing(programs, hub):
    programs.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in programs.error("shardctl import", Hub.ID)
    assert hub.requests == []
