"""Models come from the Hub once, checked, and are then there offline."""

import threading

import pytest
import torch

from .harness.checkpoints import Recipe
from .harness.hub import Hub

WEIGHTS = "model-00001-of-00002.safetensors"


@pytest.fixture
def folder(checkpoint):
    return checkpoint(Recipe(max_file_size="200KB"), "byte-level")


@pytest.fixture
def hub(programs, folder):
    with Hub(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        programs.environment |= {"HF_ENDPOINT": server.url, "HF_HUB_OFFLINE": "0"}
        yield server
        server.shutdown()


def digests(programs, name):
    return {t["name"]: t["sha256"] for t in programs.json("shardctl show", name)["tensors"]}


def test_an_import_records_its_commit_and_equals_the_folder(programs, hub, folder):
    hub.files["pytorch_model.bin"] = b"the same weights again"
    assert Hub.COMMIT in programs.json("shardctl import", Hub.ID)["origin"]
    assert not any("pytorch_model.bin" in path for path in hub.requests)
    programs.run("shardctl import", folder, name="local")
    assert digests(programs, Hub.ID) == digests(programs, "local")


def test_the_client_imports_once_and_then_resolves_offline(programs, hub, folder):
    expected = programs.logits(folder, "Hello")
    assert torch.equal(programs.logits(Hub.ID, "Hello"), expected)
    assert [model["name"] for model in programs.json("shardctl list")["models"]] == [Hub.ID]
    hub.requests.clear()
    assert torch.equal(programs.logits(Hub.ID, "Hello"), expected)
    assert hub.requests == []


def test_a_plan_downloads_no_weights(programs, hub, folder):
    assert programs.plan(Hub.ID)["weight_bytes"] == programs.plan(folder)["weight_bytes"]
    assert hub.bytes_sent < len(hub.files[WEIGHTS]) / 2
    assert programs.json("shardctl list") == {"models": []}


def test_a_running_daemon_imports_from_the_hub(programs, hub):
    with programs.daemon() as daemon:
        imported = programs.json("shardctl import", Hub.ID, daemon=daemon.address())
        assert (
            programs.json("shardctl show", Hub.ID, daemon=daemon.address())["id"] == imported["id"]
        )
    assert hub.requests


def test_a_broken_download_is_resumed(programs, hub):
    hub.flaky.add(WEIGHTS)
    programs.run("shardctl import", Hub.ID)
    assert not hub.flaky
    assert hub.bytes_sent < sum(map(len, hub.files.values())) + len(hub.files[WEIGHTS]) / 4


def test_a_download_that_fails_its_hash_is_not_published(programs, hub):
    hub.files[WEIGHTS] = hub.files[WEIGHTS][:-4] + b"oops"
    message = programs.error("shardctl import", Hub.ID)
    assert WEIGHTS in message
    assert "SHA-256" in message
    assert programs.json("shardctl list") == {"models": []}


def test_a_gated_model_needs_the_token(programs, hub):
    hub.token = "made-up-for-this-test"
    assert "HF_TOKEN" in programs.error("shardctl import", Hub.ID)
    programs.environment["HF_TOKEN"] = hub.token
    assert programs.json("shardctl import", Hub.ID)["name"] == Hub.ID


@pytest.mark.usefixtures("hub")
def test_an_unknown_repository_or_revision_is_named(programs):
    assert "lab/walrus" in programs.error("shardctl import", "lab/walrus")
    assert "revision" in programs.error("shardctl import", Hub.ID, revision="v9")


def test_offline_mode_sends_nothing(programs, hub):
    programs.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in programs.error("shardctl import", Hub.ID)
    assert hub.requests == []
