"""A generation gives the same tokens through a restart of its daemon or a lost connection."""

import contextlib
import json
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from .harness.cases import STREAMED
from .harness.programs import PATIENCE_SECONDS, Daemon, wait_until
from .harness.relay import Relay

MIB = 1 << 20
TRANSPORTS = ["shared-memory", "grpc"]
# Some tiles are resident, and the others are streamed for each token.
WORK = {"tokens": STREAMED.prompt(4), "max_tokens": 24, "ignore_eos": True, "memory": "48MiB"}


class Node:
    """Runs one daemon after another on the same socket and port."""

    def __init__(self, programs, store, stack):
        self.programs, self.store, self.stack = programs, store, stack
        self.state = stack.enter_context(tempfile.TemporaryDirectory())
        self.daemon = Daemon(Path(self.state, "shardd.sock"), port=0)
        self.start()

    def start(self):
        flags = {"state_dir": self.state, "listen": self.daemon.address("grpc"), "ram": "128MiB"}
        self.process = self.stack.enter_context(
            self.programs.start("shardd", store=self.store, **flags)
        )
        port = read_until(self.process, rb"on port (\d+)").group(1)
        self.daemon = Daemon(self.daemon.socket, int(port))

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait(PATIENCE_SECONDS)

    def status(self):
        return self.programs.json("shardctl status", daemon=self.daemon.address())

    def generate(self, address, **flags):
        work = WORK | {"daemon": address, "json": True, "threads": 1} | flags
        return self.stack.enter_context(
            self.programs.start("infer-client generate", "streamed", **work)
        )

    def hold_in_mid_run(self, client):
        """Leaves the client stopped, after this daemon has served it more than a pass."""
        while self.status()["bytes_served"] < 100 * MIB:
            assert client.poll() is None, client.stderr.read()
            client.send_signal(signal.SIGCONT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                client.wait(0.01)
            client.send_signal(signal.SIGSTOP)


def read_until(process, pattern):
    said = b""
    while not (match := re.search(pattern, said)):
        line = process.stderr.readline()
        assert line, said
        said += line
    return match


def finish(client):
    out, err = client.communicate(timeout=PATIENCE_SECONDS)
    assert client.returncode == 0, err
    return json.loads(out)["tokens"], err.count(b"reconnecting")


@pytest.fixture
def node(programs, streamed_store):
    with contextlib.ExitStack() as stack:
        yield Node(programs, streamed_store, stack)


@pytest.fixture
def expected(programs, streamed_store):
    return programs.generate("streamed", store=streamed_store, **WORK)["tokens"]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_restarts_of_the_daemon_change_no_token(node, expected, transport):
    client = node.generate(node.daemon.address(transport))
    for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        node.hold_in_mid_run(client)
        node.stop(how)
        client.send_signal(signal.SIGCONT)
        read_until(client, b"reconnecting")
        client.send_signal(signal.SIGSTOP)
        node.start()
    client.send_signal(signal.SIGCONT)
    assert finish(client) == (expected, 0)
    wait_until(lambda: node.status()["leases"] == node.status()["clients"] == 0)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_daemon_that_stays_down_is_reported_after_the_wait(node, transport):
    client = node.generate(node.daemon.address(transport), wait=0.3)
    node.hold_in_mid_run(client)
    node.stop()
    client.send_signal(signal.SIGCONT)
    out, err = client.communicate(timeout=PATIENCE_SECONDS)
    assert (client.returncode, out) == (1, b"")
    assert f"gave up on the daemon at {node.daemon.address(transport)}" in err.decode()


def test_connections_cut_in_mid_tile_change_no_token(node, expected):
    with Relay(node.daemon.port, cuts=3, budget=50 * MIB + 12_345) as relay:
        assert finish(node.generate(relay.address)) == (expected, 3)
    wait_until(lambda: node.status()["leases"] == node.status()["clients"] == 0)


def test_a_connection_that_goes_silent_is_noticed_and_replaced(node, expected):
    with Relay(node.daemon.port) as relay:
        client = node.generate(relay.address)
        node.hold_in_mid_run(client)
        relay.go_silent()
        client.send_signal(signal.SIGCONT)
        assert finish(client) == (expected, 1)
