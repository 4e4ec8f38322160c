"""What huggingface_hub has already downloaded is used, and left as it is."""

import hashlib
import json
import os
import shutil
import socket

import huggingface_hub
import pytest
import torch
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

from .harness.hub import DESCRIPTION, OTHER_WEIGHTS, WEIGHTS, Fault, Hub, Refusal, digests


@pytest.fixture
def cache(programs):
    return programs.home / ".cache/huggingface/hub"


@pytest.fixture
def download(hub, cache, monkeypatch):
    """Fills a cache with the real client, and gives the snapshot."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    # It remembers listings by their path, and another test's home may have had this one's.
    monkeypatch.setattr("huggingface_hub._tree_cache._IN_MEMORY_TREE_CACHE", {})

    def run(layout="old", into=cache, **options):
        options |= {"cache_dir": into, "endpoint": hub.url, "token": hub.token or False}
        snapshot = into / huggingface_hub.snapshot_download(Hub.ID, **options)
        LAYOUTS[layout](snapshot)
        hub.forget()
        return snapshot

    return run


def share_blobs(snapshot):
    """The client takes this step itself only after a download through Xet."""
    for link in snapshot.glob("*.safetensors"):
        blob = link.resolve()
        assert publish_blob_to_shared_store(
            blob_path=str(blob),
            xet_hash=hashlib.sha256(blob.name.encode()).hexdigest(),
            cache_dir=snapshot.parents[2],
            expected_size=blob.stat().st_size,
        )


def replace_symlinks(snapshot):
    for link in snapshot.iterdir():
        link.resolve().replace(link)


def remove_listing(snapshot):
    shutil.rmtree(snapshot.parents[1] / "trees")


LAYOUTS = {
    "old": lambda _: None,
    "old, unlisted": remove_listing,
    "new": share_blobs,
    "no symlinks": replace_symlinks,
}


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file: (file.is_symlink(), file.stat().st_mode, file.read_bytes()) for file in files}


def is_linked(snapshot):
    return (snapshot / WEIGHTS).stat().st_nlink > 1


def go_offline(programs):
    programs.environment["HF_HUB_OFFLINE"] = "1"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("source", ["id", "id, offline", "repository", "snapshot"])
def test_a_cached_model_is_imported_without_a_download(
    programs, hub, published, cache, download, layout, source
):
    snapshot = download(layout)
    before = contents(cache)
    if source == "id, offline":
        go_offline(programs)
    folders = {"repository": snapshot.parents[1], "snapshot": f"{snapshot}/"}
    report = programs.json("shardctl import", folders.get(source, Hub.ID))

    assert (report["name"], report["origin"]) == (Hub.ID, f"{Hub.ID}@{Hub.COMMIT}")
    assert report["bytes_downloaded"] == 0
    assert len(hub.requests) == (source == "id")
    assert is_linked(snapshot) == (layout != "no symlinks")
    if is_linked(snapshot):
        assert report["bytes_linked"] > 0 == report["bytes_copied"]
    assert contents(cache) == before

    shutil.rmtree(cache)
    programs.run("shardctl verify")
    programs.run("shardctl import", published, name="local")
    assert digests(programs, Hub.ID) == digests(programs, "local")


@pytest.mark.parametrize(("variable", "below"), [("HF_HUB_CACHE", ""), ("HF_HOME", "hub")])
def test_the_environment_says_where_the_cache_is(programs, download, variable, below):
    download(into=programs.home / "elsewhere" / below)
    programs.environment[variable] = str(programs.home / "elsewhere")
    assert programs.json("shardctl import", Hub.ID)["bytes_downloaded"] == 0


def test_the_client_runs_a_cached_model_offline(programs, published, download):
    download("new")
    go_offline(programs)
    assert programs.plan(Hub.ID)["weight_bytes"] == programs.plan(published)["weight_bytes"]
    assert torch.equal(programs.logits(Hub.ID, "Hello"), programs.logits(published, "Hello"))


def test_the_cache_is_used_beside_a_running_daemon(programs, hub, download):
    download()
    with programs.daemon() as daemon:
        programs.run("shardctl import", Hub.ID, daemon=daemon.address())
        assert programs.json("shardctl show", Hub.ID, daemon=daemon.address())["name"] == Hub.ID
    assert hub.sent == {}


def test_only_what_the_cache_lacks_is_downloaded(programs, hub, download):
    snapshot = download(ignore_patterns=[OTHER_WEIGHTS, "tokenizer.json"])
    missing = {name: len(hub.files[name]) for name in (OTHER_WEIGHTS, "tokenizer.json")}
    assert programs.json("shardctl import", Hub.ID)["bytes_downloaded"] == sum(missing.values())
    assert hub.sent == missing
    assert is_linked(snapshot)


def test_a_truncated_blob_is_downloaded_instead(programs, hub, download):
    (download() / WEIGHTS).write_bytes(hub.files[WEIGHTS][:-1])
    go_offline(programs)
    assert WEIGHTS in programs.error("shardctl import", Hub.ID)
    programs.environment["HF_HUB_OFFLINE"] = "0"
    programs.run("shardctl import", Hub.ID)
    assert list(hub.sent) == [WEIGHTS]


@pytest.mark.parametrize("layout", ["old", "new"])
def test_a_newer_commit_uses_the_blobs_that_it_did_not_change(programs, hub, download, layout):
    snapshot = download(layout)
    commit = hub.commit("main", {OTHER_WEIGHTS: hub.files[OTHER_WEIGHTS][:-2] + b"\0\0"})
    assert commit in programs.json("shardctl import", Hub.ID)["origin"]
    assert list(hub.sent) == [OTHER_WEIGHTS]
    assert is_linked(snapshot)


@pytest.mark.parametrize("source", ["id", "id, newer commit", "repository"])
def test_a_move_deletes_no_blob(programs, hub, cache, download, source):
    repository = download().parents[1]
    before = contents(repository / "blobs")
    if source == "id, newer commit":
        hub.commit("main", {"README.md": b"News."})
    programs.attempt(
        "shardctl import", repository if source == "repository" else Hub.ID, mode="move"
    )
    assert contents(repository / "blobs") == before


@pytest.mark.parametrize("layout", ["old", "old, unlisted"])
def test_offline_a_missing_weight_file_is_named(programs, download, layout):
    download(layout, ignore_patterns=[OTHER_WEIGHTS])
    go_offline(programs)
    assert OTHER_WEIGHTS in programs.error("shardctl import", Hub.ID)
    assert programs.json("shardctl list")["models"] == []


def test_offline_weights_without_an_index_are_not_taken_for_whole(programs, hub, download):
    del hub.files["model.safetensors.index.json"]
    download(ignore_patterns=[OTHER_WEIGHTS])
    go_offline(programs)
    assert OTHER_WEIGHTS in programs.error("shardctl import", Hub.ID)


def test_offline_a_file_that_the_model_can_do_without_is_left_out(programs, hub, download):
    hub.files["LICENSE"] = b"Do as you like."
    download(ignore_patterns=["LICENSE"])
    go_offline(programs)
    assert "LICENSE" in programs.run("shardctl import", Hub.ID).stderr


def test_offline_a_revision_is_found_through_its_ref(programs, hub, download):
    commit = hub.commit("refs/pr/1", {"LICENSE": b"Do as you like."})
    download()
    repository = download(revision="refs/pr/1").parents[1]
    go_offline(programs)
    for source in (Hub.ID, repository):
        assert commit in programs.json("shardctl import", source, revision="refs/pr/1")["origin"]
        assert "v9" in programs.error("shardctl import", source, revision="v9")


@pytest.mark.parametrize(
    ("layout", "ignored", "requests"),
    [("old", [], 0), ("old", ["tokenizer.json"], 2), ("old, unlisted", ["tokenizer.json"], 2)],
)
def test_the_hub_is_not_asked_about_a_commit_known_to_be_wholly_cached(
    programs, hub, download, layout, ignored, requests
):
    download(layout, ignore_patterns=ignored)
    programs.run("shardctl import", Hub.ID, revision=Hub.COMMIT)
    assert len(hub.requests) == requests


@pytest.mark.parametrize("fault", [Fault.SILENCE, Refusal(503), Refusal(429)], ids=str)
def test_the_cache_serves_after_one_failed_try_of_the_hub(programs, hub, download, fault):
    download()
    programs.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "1"
    hub.faults[DESCRIPTION] = [fault]
    assert "using the cached" in programs.run("shardctl import", Hub.ID).stderr
    assert len(hub.requests) == 1


def test_the_cache_serves_when_the_hub_refuses_connections(programs, download):
    download()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        programs.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert programs.json("shardctl import", Hub.ID)["bytes_downloaded"] == 0


def test_a_revision_cannot_leave_the_cache(programs, hub, download):
    repository = download().parents[1]
    (repository / "outside").write_text(Hub.COMMIT)
    for source in (Hub.ID, repository):
        assert "../outside" in programs.error(
            "shardctl import", source, revision="../outside", status=2
        )
    assert hub.requests == []


def test_a_listing_in_the_cache_cannot_name_a_file_outside_it(programs, download):
    snapshot = download()
    (snapshot.parent / "outside.model").write_text("text")
    file = snapshot.parents[1] / f"trees/{Hub.COMMIT}.json"
    tree = json.loads(file.read_text())
    tree["files"]["../outside.model"] = {"size": 4, "blob_id": "0" * 40}
    file.write_text(json.dumps(tree))
    go_offline(programs)
    programs.run("shardctl import", Hub.ID)
    assert "outside.model" not in json.dumps(programs.json("shardctl show", Hub.ID))


def test_a_private_cache_needs_share_unless_the_hub_calls_the_model_public(programs, download):
    download()
    programs.run("shardctl init", programs.store, group=os.getgid())
    (programs.home / ".cache").chmod(0o700)
    programs.environment["HF_HUB_OFFLINE"] = "1"
    assert "--share" in programs.error("shardctl import", Hub.ID)
    programs.environment["HF_HUB_OFFLINE"] = "0"
    assert programs.json("shardctl import", Hub.ID)["bytes_downloaded"] == 0
