"""An import links, copies or moves a checkpoint, says which, and never loses a byte of it."""

import contextlib
import fcntl
import os
import random
import shutil
import signal
import subprocess

import pytest
import torch

from .harness import mounts
from .harness.programs import PATIENCE_SECONDS
from .harness.stores import (
    MIB,
    arrivals,
    exported,
    objects_in,
    overwrite,
    random_tensor,
    snapshot,
    tensors_in,
    weight_files,
    write_checkpoint,
    write_layers,
)

WAYS = {"link": "linked", "copy": "copied", "move": "moved"}


@pytest.fixture
def source(programs):
    return write_layers(programs.home / "layers")


@pytest.mark.parametrize("mode", WAYS)
def test_each_mode_reports_what_it_did(programs, source, mode):
    expected, files = tensors_in(source), weight_files(source)
    report = programs.json("shardctl import", source, mode=mode)
    assert arrivals(report) == {WAYS[mode]: 4}
    assert report["files_deleted"] == [str(file) for file in files if mode == "move"]
    assert weight_files(source) == [file for file in files if mode != "move"]
    assert (source / "config.json").exists()
    assert exported(programs, "layers") == expected


@pytest.mark.parametrize("mode", WAYS)
def test_a_dry_run_foretells_the_report_and_changes_nothing(programs, source, mode):
    programs.run("shardctl import", write_layers(programs.home / "half", (0, 1)), mode="copy")
    before = snapshot(programs.home)
    forecast = programs.json("shardctl import", source, mode=mode, dry_run=True)
    assert snapshot(programs.home) == before
    assert arrivals(forecast) == {WAYS[mode]: 2, "deduplicated": 2}
    assert programs.json("shardctl import", source, mode=mode) == forecast | {"dry_run": False}


def test_a_dry_run_makes_no_store(programs, source):
    said = programs.run("shardctl import", source, mode="move", dry_run=True).stdout
    assert "would import layers" in said
    assert f"would delete {weight_files(source)[0]}" in said
    assert list(programs.home.iterdir()) == [source]


def test_overwriting_a_source_after_a_default_import_changes_nothing(programs, source):
    expected = tensors_in(source)
    programs.run("shardctl import", source)
    for file in weight_files(source):
        overwrite(file)
    assert exported(programs, "layers") == expected


def test_a_default_import_does_not_rely_on_a_linked_file(programs, source):
    expected = tensors_in(source)
    programs.run("shardctl import", source, mode="link", name="linked")
    programs.run("shardctl import", source)
    overwrite(weight_files(source)[0])
    assert exported(programs, "layers") == expected


@pytest.mark.parametrize("change", [overwrite, lambda file: os.truncate(file, 5000)])
def test_overwriting_a_linked_file_gives_an_error_that_names_it(programs, tiny, change):
    file = tiny / "model.safetensors"
    programs.run("shardctl import", tiny, mode="link")
    if file.stat().st_nlink == 1:
        pytest.skip("this file system made a reflink, which no write can change")
    change(file)
    assert str(file) in programs.error("infer-client logits", "tiny", "Hi", out="logits")
    assert str(file) in programs.error("shardctl export", "tiny", "exported")
    assert str(file) in programs.attempt("shardctl verify").stdout


def test_a_move_keeps_the_target_of_a_symlink(programs, source):
    expected, link = tensors_in(source), weight_files(source)[1]
    target = link.rename(programs.home / "elsewhere")
    link.symlink_to(target)
    report = programs.json("shardctl import", source, mode="move")
    assert report["files_kept"] == [f"{link}: it is a symlink"]
    assert weight_files(source) == [link]
    overwrite(target)
    assert exported(programs, "layers") == expected


def test_a_move_does_not_rely_on_a_file_with_another_link(programs, source):
    expected, other = tensors_in(source), programs.home / "other"
    other.hardlink_to(weight_files(source)[0])
    report = programs.json("shardctl import", source, mode="move")
    assert arrivals(report) == {"copied": 1, "moved": 3}
    overwrite(other)
    assert exported(programs, "layers") == expected


def test_a_finished_move_can_be_run_again(programs, source):
    first = programs.json("shardctl import", source, mode="move")
    assert programs.json("shardctl import", source, mode="move")["id"] == first["id"]
    assert "shardctl export" in programs.error("shardctl import", source, undo=True)


def test_a_move_to_a_name_in_use_deletes_nothing(programs, source):
    programs.run("shardctl import", write_layers(programs.home / "other", (9,)), name="layers")
    before = snapshot(source)
    assert "--replace" in programs.error("shardctl import", source, mode="move")
    assert snapshot(source) == before


def interrupt_move(programs, source):
    """Has the kernel send SIGKILL to a move and its daemon as they delete their first file."""
    count = len(weight_files(source))
    with contextlib.ExitStack() as stack:
        leader = stack.enter_context(
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0)
        )
        watch = os.open(source, os.O_RDONLY)
        stack.callback(os.close, watch)
        fcntl.fcntl(watch, fcntl.F_NOTIFY, fcntl.DN_DELETE)
        fcntl.fcntl(watch, fcntl.F_SETOWN, -leader.pid)
        fcntl.fcntl(watch, fcntl.F_SETSIG, signal.SIGKILL)
        group = {"process_group": leader.pid}
        with programs.start("shardctl import", source, mode="move", streams=group) as move:
            _, said = move.communicate(timeout=PATIENCE_SECONDS)
            assert move.returncode == -signal.SIGKILL, said
    assert len(weight_files(source)) == count - 1
    assert programs.json("shardctl list") == {"models": []}


def test_a_killed_move_resumes_even_after_gc(programs, source):
    expected = tensors_in(source)
    interrupt_move(programs, source)
    assert programs.json("shardctl gc", grace=0)["unfinished_moves"] == [str(source)]
    assert str(source) in programs.run("shardctl doctor").stdout
    assert "--mode move" in programs.error("shardctl import", source)
    programs.run("shardctl import", source, mode="move")
    assert not weight_files(source)
    assert programs.json("shardctl gc", grace=0)["unfinished_moves"] == []
    assert exported(programs, "layers") == expected


def test_a_killed_move_can_be_undone(programs, source):
    first = weight_files(source)[0]
    first.chmod(0o640)
    before = snapshot(source)
    interrupt_move(programs, source)
    programs.run("shardctl gc", grace=0)
    assert programs.json("shardctl import", source, undo=True)["files_restored"] == [str(first)]
    assert snapshot(source) == before
    assert arrivals(programs.json("shardctl import", source, mode="copy")) == {"copied": 4}


@pytest.fixture
def small_disk(programs):
    """Holds the store, and has room for a checkpoint of four files and for one file more."""
    with mounts.tmpfs(programs.home / "disk", 11 * MIB // 2) as disk:
        programs.environment["SHARDD_STORE"] = str(disk / "store")
        yield disk


def test_a_refusal_for_lack_of_room_names_the_modes_that_fit(programs, small_disk):
    source = write_layers(small_disk / "layers")
    before = snapshot(source)
    for flags in ({}, {"dry_run": True}):
        assert "--mode link or --mode move" in programs.error("shardctl import", source, **flags)
    assert snapshot(source) == before
    assert not objects_in(small_disk / "store")
    assert arrivals(programs.json("shardctl import", source, mode="move")) == {"moved": 4}


def test_a_move_that_must_copy_needs_room_for_one_file(programs, small_disk):
    # The store has a fifth of each file, so none can become an object as it is.
    generator = random.Random(0)
    files = [
        {
            f"model.layers.{i}.known": random_tensor(generator, "U8", (MIB // 5,)),
            f"model.layers.{i}.new": random_tensor(generator, "U8", (MIB * 7 // 10,)),
        }
        for i in range(4)
    ]
    known = [{name: file[name] for file in files for name in file if name.endswith("known")}]
    programs.run("shardctl import", write_checkpoint(programs.home / "known", known))
    source = write_checkpoint(small_disk / "layers", files)
    expected = tensors_in(source)
    assert shutil.disk_usage(small_disk).free < 1.2 * weight_files(source)[0].stat().st_size
    assert "--mode move" in programs.error("shardctl import", source)
    report = programs.json("shardctl import", source, mode="move")
    assert set(arrivals(report)) == {"copied", "deduplicated"}
    assert exported(programs, "layers") == expected


def test_room_is_counted_without_what_the_store_has(programs, source, small_disk):
    programs.run("shardctl import", source)
    tuned = write_layers(programs.home / "tuned", (0, 1, 2, 9))
    assert arrivals(programs.json("shardctl import", tuned)) == {"copied": 1, "deduplicated": 3}
    other = write_layers(programs.home / "other", (5, 6))
    before = snapshot(other)
    assert "no mode would fit" in programs.error("shardctl import", other, mode="move")
    assert snapshot(other) == before


def test_a_link_to_another_disk_is_refused_and_a_move_copies(programs, source, small_disk):
    expected = tensors_in(source)
    assert "--mode copy or move" in programs.error("shardctl import", source, mode="link")
    assert arrivals(programs.json("shardctl import", source, mode="move")) == {"copied": 4}
    assert not weight_files(source)
    assert exported(programs, "layers") == expected


def test_a_full_disk_can_be_cleared(programs, source, small_disk):
    programs.run("shardctl import", source)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2 * MIB))
    assert exported(programs, "layers") == tensors_in(source)
    programs.run("shardctl rm", "layers")
    programs.run("shardctl gc", grace=0)
    assert shutil.disk_usage(small_disk).free >= 4 * MIB


def test_a_default_import_on_xfs_shares_blocks_and_is_safe_from_overwriting(programs):
    with mounts.xfs(programs.home / "disk") as disk:
        programs.environment["SHARDD_STORE"] = str(disk / "store")
        source = write_layers(disk / "layers")
        expected = tensors_in(source)
        before = shutil.disk_usage(disk).used
        assert arrivals(programs.json("shardctl import", source)) == {"linked": 4}
        assert shutil.disk_usage(disk).used - before < MIB
        for file in weight_files(source):
            assert file.stat().st_nlink == 1
            overwrite(file)
        assert exported(programs, "layers") == expected


@pytest.mark.parametrize("mode", ["auto", "move"])
def test_a_store_works_on_a_network_file_system(programs, tiny, mode):
    expected = programs.logits(tiny, "Hello")
    served = programs.home / "served"
    shutil.copytree(tiny, served / "tiny")
    with mounts.sshfs(programs.home / "nas", served) as nas:
        programs.environment["SHARDD_STORE"] = str(nas / "store")
        programs.run("shardctl import", nas / "tiny", mode=mode)
        programs.run("shardctl doctor")
        assert torch.equal(programs.logits("tiny", "Hello"), expected)
        assert len(programs.generate("tiny", "Hi", max_tokens=3, ignore_eos=True)["tokens"]) == 3
        programs.run("shardctl rm", "tiny")
        programs.run("shardctl restore", "tiny")
        programs.run("shardctl verify")
        programs.run("shardctl rm", "tiny")
        programs.run("shardctl gc", grace=0)
    assert not objects_in(served / "store")
