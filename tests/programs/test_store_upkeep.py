"""Models are removed, restored, collected, verified and repaired, while others use the store."""

import concurrent.futures
import contextlib
import fcntl
import os
import pwd
import random

import pytest

from .harness.cases import STREAMED
from .harness.programs import PATIENCE_SECONDS, Programs, wait_until
from .harness.stores import (
    MIB,
    arrivals,
    exported,
    objects_in,
    overwrite,
    snapshot,
    tensors_in,
    write_layers,
)


@pytest.fixture
def base(programs):
    folder = write_layers(programs.home / "base")
    programs.run("shardctl import", folder, mode="copy")
    return folder


@pytest.fixture
def tuned(programs, base):
    """Shares three of its four layers with the base."""
    folder = write_layers(programs.home / "tuned", (0, 1, 2, 9))
    programs.run("shardctl import", folder, mode="copy")
    return folder


def listed(programs):
    return {model["name"]: model for model in programs.json("shardctl list")["models"]}


def object_of(programs, digest):
    return programs.store / "objects" / digest[0] / digest


def test_list_gives_the_owner_the_size_and_what_removal_frees(programs, tuned):
    model = listed(programs)["tuned"]
    assert model["owner"] in {user.pw_name for user in pwd.getpwall()} | {str(os.getuid())}
    assert model["bytes"] == 4 * MIB
    assert MIB <= model["bytes_freeable"] < 1.1 * MIB
    header, _, row = programs.run("shardctl list").stdout.splitlines()
    assert header.split()[:4] == ["NAME", "OWNER", "SIZE", "FREES"]
    assert row.split()[:2] == ["tuned", model["owner"]]

    programs.run("shardctl rm", "tuned")
    freed = programs.json("shardctl gc", grace=0)["bytes_freed"]
    assert freed == pytest.approx(model["bytes_freeable"], rel=0.01)
    assert listed(programs)["base"]["bytes_freeable"] >= 4 * MIB


def test_removing_a_linked_model_frees_no_weights_and_keeps_its_files(programs):
    source = write_layers(programs.home / "layers")
    before = snapshot(source)
    programs.run("shardctl import", source, mode="link")
    if (source / "part-0.safetensors").stat().st_nlink == 1:
        pytest.skip("this file system made a reflink, whose blocks cannot be counted")
    assert listed(programs)["layers"]["bytes_freeable"] < MIB
    programs.run("shardctl rm", "layers")
    assert programs.json("shardctl gc", grace=0)["bytes_freed"] < MIB
    assert snapshot(source) == before


def test_restore_undoes_rm_within_the_grace_period(programs, base):
    programs.run("shardctl rm", "base")
    assert not listed(programs)
    assert "base" in programs.run("shardctl list", removed=True).stdout
    report = programs.json("shardctl gc")
    assert (report["objects_deleted"], report["bytes_waiting"] // MIB) == (0, 4)
    programs.run("shardctl restore", "base")
    assert programs.json("shardctl list", removed=True) == {"removed": []}
    assert exported(programs, "base") == tensors_in(base)


def test_restore_undoes_a_replacement(programs, base):
    other = write_layers(programs.home / "other", (8, 9))
    programs.run("shardctl import", other, name="base", replace=True)
    programs.run("shardctl gc")
    for expected in (base, other):
        programs.run("shardctl restore", "base")
        assert exported(programs, "base") == tensors_in(expected)


def test_gc_deletes_only_what_no_model_uses(programs, tuned):
    programs.run("shardctl rm", "base")
    before = snapshot(programs.store)
    forecast = programs.json("shardctl gc", grace=0, dry_run=True)
    assert snapshot(programs.store) == before
    assert programs.json("shardctl gc", grace=0) == forecast
    assert "nothing to restore" in programs.error("shardctl restore", "base")
    assert exported(programs, "tuned") == tensors_in(tuned)

    programs.run("shardctl rm", "tuned")
    programs.run("shardctl gc", grace=0)
    assert [path.name for path in snapshot(programs.store)] == ["store.json"]


def test_an_unreadable_manifest_stops_gc(programs, tuned):
    overwrite(object_of(programs, listed(programs)["tuned"]["id"]))
    programs.run("shardctl rm", "base")
    before = objects_in(programs.store)
    assert "tuned" in programs.error("shardctl gc", grace=0)
    assert objects_in(programs.store) == before
    assert "damaged" in programs.run("shardctl list").stdout
    programs.run("shardctl rm", "tuned")
    programs.run("shardctl gc", grace=0)
    assert not objects_in(programs.store)


def test_wrong_calls_are_explained(programs):
    for command in ("rm", "verify"):
        assert "no model named walrus" in programs.error(f"shardctl {command}", "walrus")
    assert "soon" in programs.error("shardctl gc", grace="soon", status=2)
    assert "shardctl init" in programs.attempt("shardctl doctor").stdout
    assert programs.json("shardctl gc")["bytes_freed"] == 0
    assert not programs.store.exists()


@pytest.mark.parametrize(
    "damage",
    [overwrite, os.unlink, lambda file: os.truncate(file, 5000)],
    ids=["changed", "deleted", "truncated"],
)
def test_verify_names_a_damaged_object_and_an_import_repairs_it(programs, base, tuned, damage):
    assert programs.run("shardctl verify").stdout == "base: ok\ntuned: ok\n"
    shared = object_of(programs, programs.json("shardctl show", "base")["tensors"][0]["object"])
    damage(shared)
    result = programs.attempt("shardctl verify")
    assert (result.returncode, result.stdout.count(shared.name)) == (1, 2)
    assert shared.name in programs.error("shardctl export", "tuned", "exported")

    report = programs.json("shardctl import", base, mode="copy")
    assert arrivals(report) == {"copied": 1, "deduplicated": 3}
    programs.run("shardctl verify")
    assert exported(programs, "tuned") == tensors_in(tuned)


def test_an_import_repairs_every_kind_of_object(programs, base):
    for file in objects_in(programs.store):
        file.write_bytes(b"x" * file.stat().st_size)
    assert programs.attempt("shardctl verify").returncode == 1
    programs.run("shardctl import", base, mode="copy")
    programs.run("shardctl verify")


def test_a_running_job_keeps_its_model_through_rm_and_gc(programs, checkpoint):
    programs.run("shardctl import", checkpoint(STREAMED), name="streamed")
    work = {"tokens": STREAMED.prompt(4), "max_tokens": 6, "ignore_eos": True, "temperature": 0}
    expected = programs.run("infer-client generate", "streamed", **work).stdout
    # A full pipe halts the job at its first token, with the other passes still to stream.
    ours, theirs = os.pipe()
    filler = os.write(theirs, bytes(fcntl.fcntl(theirs, fcntl.F_GETPIPE_SZ)))
    work |= {"memory": "32MiB", "streams": {"stdout": theirs}}
    with (
        open(ours, "rb") as output,
        programs.start("infer-client generate", "streamed", **work) as job,
    ):
        os.close(theirs)
        wait_until(lambda: any(programs.store.glob("holds/[!.]*")) or job.poll() is not None)
        programs.run("shardctl rm", "streamed")
        assert programs.json("shardctl gc", grace=0)["objects_deleted"] == 0
        assert output.read()[filler:].decode() == expected, job.stderr.read()
        assert job.wait(PATIENCE_SECONDS) == 0
    programs.run("shardctl gc", grace=0)
    assert not objects_in(programs.store)


def test_eight_daemons_share_one_store(programs):
    variants = [(0, 1), (0, 2), (2, 1)]
    folders = [write_layers(programs.home / f"{a}-{b}", (a, b)) for a, b in variants]
    contents = [tensors_in(folder) for folder in folders]

    def work(number, daemon):
        shell = Programs(programs.home / f"user-{number}")
        shell.home.mkdir()
        del shell.environment["SHARDD_STORE"]
        shell.environment["SHARDD_ADDRESS"] = daemon.address()
        generator, name = random.Random(number), f"model-{number}"
        for _ in range(3):
            variant = generator.randrange(len(folders))
            shell.run("shardctl import", folders[variant], name=name, replace=True)
            shell.run("shardctl gc", grace=0)
            assert exported(shell, name) == contents[variant]
            shell.run("shardctl verify", name)
            if generator.random() < 0.7:
                shell.run("shardctl rm", name)
                shell.run("shardctl gc", grace=0)

    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(programs.daemon(ram="64MiB")) for _ in range(8)]
        with concurrent.futures.ThreadPoolExecutor(len(daemons)) as pool:
            list(pool.map(work, range(len(daemons)), daemons))
    assert len(programs.json("shardctl verify")["models"]) == len(listed(programs)) > 0
