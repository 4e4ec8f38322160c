"""Users with different umasks share a store, and a daemon lends none of them its own rights."""

import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from .harness.stores import arrivals, exported, snapshot, tensors_in, weight_files, write_layers
from .harness.users import LAB, User, publish_programs


@pytest.fixture(scope="module")
def public_programs():
    if os.geteuid() != 0:
        pytest.skip("only root can act as other users")
    try:
        subprocess.run(["true"], user=LAB, group=LAB, extra_groups=[], check=True)
    except OSError as error:
        pytest.skip(f"this container has no other users: {error}")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield publish_programs(Path(folder, "bin"))


@pytest.fixture
def lab(public_programs):
    """Two members of a group and an outsider. pytest's own folders are closed to them."""
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder)
        site.chmod(0o755)
        first = User(site, public_programs, 61_001, umask=0o077)
        (site / "nas").mkdir()
        first.own(site / "nas")
        yield SimpleNamespace(
            site=site,
            first=first,
            second=User(site, public_programs, 61_002, umask=0o027),
            outsider=User(site, public_programs, 61_003, umask=0o022, groups=()),
        )


@pytest.fixture
def shared(lab):
    assert str(LAB) in lab.first.run("shardctl init", lab.first.store, group=LAB).stdout
    return lab


def layers_of(user, name, seeds=(0, 1), **ownership):
    return user.own(write_layers(user.home / name, seeds), **ownership)


def owners(user, **flags):
    models = user.json("shardctl list", **flags)["models"]
    return {model["name"]: int(model["owner"]) for model in models}


def test_members_import_read_and_collect_whatever_their_umasks(shared):
    first, second = shared.first, shared.second
    base, tuned = layers_of(first, "base"), layers_of(second, "tuned", (0, 9))
    first.run("shardctl import", base, mode="copy")
    report = second.json("shardctl import", tuned, mode="copy")
    assert arrivals(report) == {"copied": 1, "deduplicated": 1}
    assert owners(second) == {"base": first.uid, "tuned": second.uid}
    assert exported(second, "base") == tensors_in(base)
    for user in (first, second):
        assert "failed" not in user.run("shardctl doctor").stdout

    first.run("shardctl rm", "base")
    assert second.json("shardctl gc", grace=0)["objects_deleted"] > 0
    assert exported(first, "tuned") == tensors_in(tuned)
    assert "Permission denied" in shared.outsider.attempt("shardctl list").stderr


def test_another_users_name_needs_force(shared):
    first, second = shared.first, shared.second
    first.run("shardctl import", layers_of(first, "base"))
    other = layers_of(second, "base", (8,))
    assert f"belongs to {first.uid}: pass --force" in second.error("shardctl rm", "base")
    assert "--force" in second.error("shardctl import", other, replace=True)
    second.run("shardctl import", other, replace=True, force=True)
    assert "--force" in first.error("shardctl restore", "base")
    first.run("shardctl restore", "base", force=True)
    assert owners(first) == {"base": first.uid}
    second.run("shardctl rm", "base", force=True)
    assert not owners(first)


@pytest.mark.parametrize("mode", ["auto", "move"])
def test_an_owner_only_source_needs_share(shared, mode):
    source = layers_of(shared.first, "secret", mode=0o700)
    expected, before = tensors_in(source), snapshot(source)
    assert "--share" in shared.first.error("shardctl import", source, mode=mode)
    assert snapshot(source) == before
    shared.first.run("shardctl import", source, mode=mode, share=True)
    assert exported(shared.second, "secret") == expected


def test_a_link_never_changes_who_can_read_a_file(shared):
    source = layers_of(shared.first, "secret", mode=0o700)
    before = snapshot(source)
    result = shared.first.attempt("shardctl import", source, mode="link", share=True)
    assert result.returncode == 0 or "--mode copy" in result.stderr  # A reflink has its own mode.
    assert snapshot(source) == before

    source = layers_of(shared.first, "open", (5,), mode=0o750, group=LAB)
    before = snapshot(source)
    shared.first.run("shardctl import", source, mode="link")
    assert snapshot(source) == before
    assert exported(shared.second, "open") == tensors_in(source)


def test_a_store_is_private_until_it_is_opened_to_a_group(lab):
    source = layers_of(lab.first, "base", mode=0o700)
    lab.first.run("shardctl import", source)
    assert "Permission denied" in lab.second.attempt("shardctl list").stderr
    assert "member" in lab.first.error("shardctl init", lab.first.store, group=LAB + 99)
    lab.first.run("shardctl init", lab.first.store, group=LAB)
    assert exported(lab.second, "base") == tensors_in(source)
    lab.second.run("shardctl doctor")


def test_doctor_finds_a_closed_folder_and_init_mends_it(shared):
    (shared.first.store / "holds").chmod(0o700)
    result = shared.second.attempt("shardctl doctor")
    assert (result.returncode, "shardctl init --group" in result.stdout) == (1, True)
    shared.first.run("shardctl init", shared.first.store, group=LAB)
    shared.second.run("shardctl doctor")


def test_init_leaves_a_folder_with_other_files_alone(lab):
    source = layers_of(lab.first, "base")
    before = (source.stat().st_mode, snapshot(source))
    assert "empty folder" in lab.first.error("shardctl init", source, group=LAB)
    assert (source.stat().st_mode, snapshot(source)) == before


@pytest.fixture
def inbox(lab, programs):
    """A folder that root's daemon imports from. The lab reaches its store only by the socket."""
    folder, socket = lab.site / "inbox", lab.site / "shardd.sock"
    folder.mkdir()
    folder.chmod(0o755)
    with programs.daemon(import_from=folder, socket=socket, socket_group=LAB, writers=LAB):
        for user in (lab.first, lab.second, lab.outsider):
            del user.environment["SHARDD_STORE"]
            user.environment["SHARDD_ADDRESS"] = f"unix:{socket}"
        yield folder


def test_a_daemon_imports_from_its_inbox_in_the_callers_name(lab, inbox):
    source = lab.first.own(write_layers(inbox / "base"))
    assert arrivals(lab.first.json("shardctl import", source)) == {"copied": 4}
    assert owners(lab.second) == {"base": lab.first.uid}
    assert exported(lab.second, "base") == tensors_in(source)
    assert "--force" in lab.second.error("shardctl rm", "base")
    assert "only through the daemon" in lab.second.run("shardctl doctor").stdout
    lab.first.run("shardctl rm", "base")


def test_a_daemon_shares_an_owner_only_source_only_when_asked(lab, inbox):
    source = lab.first.own(write_layers(inbox / "secret"), mode=0o700)
    assert "--share" in lab.first.error("shardctl import", source)
    lab.first.run("shardctl import", source, share=True)


def test_a_daemon_neither_links_nor_moves(lab, inbox):
    source = lab.first.own(write_layers(inbox / "base"))
    before = snapshot(source)
    for flags in ({"mode": "link"}, {"mode": "move"}, {"undo": True}):
        assert "only copies" in lab.first.error("shardctl import", source, **flags)
    assert snapshot(source) == before


def test_a_daemon_imports_nothing_from_outside_its_inbox(lab, inbox):
    user = lab.first
    outside = user.own(write_layers(lab.site / "inbox-2"))
    (inbox / "door").symlink_to(outside)
    inside = user.own(write_layers(inbox / "base"))
    for source in (outside, inbox / "door", inbox / ".." / outside.name):
        assert "--import-from" in user.error("shardctl import", source)
    assert "--import-from" in user.error("shardctl import", inside, config_from=outside)
    for name in ("config.json", "part-0.safetensors"):
        kept = (inside / name).rename(lab.site / "kept")
        (inside / name).symlink_to(outside / name)
        assert "--import-from" in user.error("shardctl import", inside)
        kept.rename(inside / name)
    assert not owners(user)


def test_a_daemon_imports_nothing_that_the_caller_cannot_read(lab, inbox):
    closed = lab.first.own(write_layers(inbox / "closed"), mode=0o700)
    assert "that you can read" in lab.second.error("shardctl import", closed, share=True)

    source = lab.second.own(write_layers(inbox / "base"))
    file = weight_files(source)[0]
    os.chown(file, lab.first.uid, lab.first.uid)
    file.chmod(0o640)
    assert "cannot read" in lab.second.error("shardctl import", source, share=True)

    # The file itself is open to all, and only its folder keeps the caller out.
    file.unlink()
    file.symlink_to(closed / file.name)
    file.chmod(0o644)
    assert "cannot read" in lab.second.error("shardctl import", source, share=True)
    assert not owners(lab.second)
