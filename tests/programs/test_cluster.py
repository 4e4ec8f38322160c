"""Nodes fill from an upstream and from each other, and no token depends on their luck."""

import json
import signal

import pytest

from .harness.cases import STREAMED
from .harness.cluster import free_port
from .harness.programs import PATIENCE_SECONDS, wait_until

MODEL = "streamed"
WORK = {"tokens": STREAMED.prompt(4), "max_tokens": 4, "ignore_eos": True, "memory": "48MiB"}
LONG_WORK = WORK | {"max_tokens": 40}


def test_a_node_with_no_mount_serves_its_upstreams_models(programs, start_node, expected):
    upstream = start_node()
    node = start_node(upstream=upstream.tcp, disk="256MiB")
    assert [model["name"] for model in node.ask("list")["models"]] == [MODEL]
    assert "no model named walrus" in node.refusal("warm", "walrus")
    assert "does not mount the store" in node.refusal("rm", MODEL)
    node.ask("warm", MODEL)
    upstream.kill()
    result = programs.run("infer-client generate", MODEL, daemon=node.address, json=True, **WORK)
    assert json.loads(result.stdout)["tokens"] == expected(WORK)
    assert "as this node last saw it" in result.stderr


def test_four_nodes_read_the_origin_once(programs, start_node):
    upstream = start_node()
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(4)]
    peers = ",".join(addresses)
    nodes = [
        start_node(upstream=upstream.tcp, disk="256MiB", listen=address, peer=peers)
        for address in addresses
    ]
    jobs = programs.json("shardctl warm", MODEL, nodes=peers)["nodes"]
    assert [(job["node"], job["state"]) for job in jobs] == [(a, "done") for a in addresses]
    programs.run("shardctl status", warm=MODEL, nodes=peers)
    assert upstream.status()["bytes_served"] <= 1.1 * jobs[0]["total_bytes"]
    assert all(len(node.status()["peers"]) == 3 for node in nodes)


def test_a_node_that_is_down_fails_the_command_but_not_the_others(programs, start_node):
    node = start_node(disk="256MiB")
    dead = f"127.0.0.1:{free_port()}"
    result = programs.attempt("shardctl warm", MODEL, nodes=f"{node.tcp},{dead}", wait=0)
    assert result.returncode == 1
    assert f"{node.tcp}: {MODEL} is warm" in result.stdout
    assert f"{dead}: failed" in result.stdout


def test_a_warm_peer_spares_the_store(start_node):
    peer = start_node(disk="256MiB")
    total = peer.ask("warm", MODEL)["total_bytes"]
    node = start_node(disk="256MiB", peer=peer.tcp)
    node.ask("warm", MODEL)
    status = node.status()
    assert status["bytes_from_origin"] == 0
    assert status["bytes_from_peers"] >= total


def test_dead_and_silent_peers_are_passed_over(programs, start_node, expected):
    silent = start_node()
    silent.process.send_signal(signal.SIGSTOP)
    node = start_node(peer=f"{silent.tcp},127.0.0.1:{free_port()}")
    assert programs.generate(MODEL, daemon=node.address, **WORK)["tokens"] == expected(WORK)
    assert [bool(peer["problem"]) for peer in node.status()["peers"]] == [True, True]


@pytest.mark.parametrize("role", ["peer", "upstream"])
def test_killing_a_source_in_mid_stream_changes_no_token(programs, start_node, expected, role):
    source = start_node(disk="256MiB")
    source.ask("warm", MODEL)
    node = start_node(ram="32MiB", **{role: source.tcp})
    command = ("infer-client generate", MODEL)
    with programs.start(*command, daemon=node.address, json=True, **LONG_WORK) as client:
        wait_until(lambda: source.status()["bytes_served"] > 0)
        source.kill()
        assert client.poll() is None
        if role == "upstream":
            wait_until(lambda: node.status()["origin_stalled_seconds"] > 0)
            source.start()
        out, err = client.communicate(timeout=PATIENCE_SECONDS)
    assert client.returncode == 0, err
    assert json.loads(out)["tokens"] == expected(LONG_WORK)
