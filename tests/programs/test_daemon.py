"""A daemon serves standard tools and many clients, and cleans up after those that die."""

import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from .harness.cases import STREAMED
from .harness.programs import PATIENCE_SECONDS, wait_until

MIB = 1 << 20
TRANSPORTS = ["shared-memory", "grpc"]
WORK = {"tokens": STREAMED.prompt(4), "max_tokens": 12, "ignore_eos": True}


def grpcurl(address, *words, request=None):
    data = ["-d", json.dumps(request)] if request else []
    command = [Path(sys.executable).with_name("grpcurl"), "-plaintext", *data, address, *words]
    return subprocess.check_output(command, text=True, env={}, timeout=PATIENCE_SECONDS)


@contextlib.contextmanager
def client_in_mid_run(programs, **flags):
    work = WORK | {"max_tokens": 4000} | flags
    with programs.start("infer-client generate", "streamed", **work) as client:
        assert client.stdout.read(1), client.stderr.read()
        client.send_signal(signal.SIGSTOP)
        yield client


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_reflection_lets_grpcurl_call_the_daemon(programs, streamed_store, transport):
    with programs.daemon(streamed_store) as daemon:
        assert "shardd.v1.Daemon" in grpcurl(daemon.address(transport), "list").split()
        reply = grpcurl(daemon.address(transport), "shardd.v1.Daemon/List")
    assert [model["name"] for model in json.loads(reply)["models"]] == ["streamed"]


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("service", ["", "shardd.v1.Daemon"])
def test_grpcurl_finds_the_daemon_healthy(programs, transport, service):
    with programs.daemon() as daemon:
        method = "grpc.health.v1.Health/Check"
        reply = grpcurl(daemon.address(transport), method, request={"service": service})
    assert json.loads(reply) == {"status": "SERVING"}


def test_a_daemon_listens_only_on_its_socket_unless_told(programs):
    with programs.start("shardd", store=programs.store, state_dir="state") as process:
        assert b"serving" in process.stderr.readline()
        assert psutil.Process(process.pid).net_connections("inet") == []


def test_a_daemon_sees_a_folder_imported_while_it_runs(programs, tiny):
    with programs.daemon(ram="64MiB") as daemon:
        programs.environment["SHARDD_ADDRESS"] = daemon.address()
        programs.run("shardctl import", tiny)
        assert [model["name"] for model in programs.json("shardctl list")["models"]] == ["tiny"]
        status = programs.json("shardctl status")
    assert (status["daemon"], status["ram_capacity"]) == (daemon.address(), 64 * MIB)


def test_a_daemon_that_is_down_is_reported_and_not_replaced(programs):
    with programs.daemon() as daemon:
        programs.environment["SHARDD_ADDRESS"] = daemon.address()
    assert daemon.address() in programs.error("shardctl list", wait=0)


def test_a_second_client_is_served_from_ram(programs, streamed_store):
    with programs.daemon(streamed_store, reader="pread") as daemon:
        programs.environment["SHARDD_ADDRESS"] = daemon.address()
        tokens = programs.generate("streamed", **WORK)["tokens"]
        first = programs.json("shardctl status")
        assert programs.generate("streamed", **WORK)["tokens"] == tokens
        second = programs.json("shardctl status")
    assert first["reader"] == "pread"
    assert second["bytes_read"] == first["bytes_read"] > 0
    assert second["bytes_served"] == 2 * first["bytes_served"]


def test_held_tiles_are_unchanged_while_ten_arenas_stream_past(programs, streamed_store):
    expected = programs.generate("streamed", store=streamed_store, **WORK)["tokens"]
    with programs.daemon(streamed_store, ram="40MiB") as daemon:
        result = programs.generate("streamed", daemon=daemon.address(), memory="48MiB", **WORK)
    assert result["stats"]["bytes_streamed"] > 10 * 40 * MIB
    assert result["tokens"] == expected


def test_clients_that_ask_for_more_than_the_arena_finish_or_are_refused(programs, streamed_store):
    expected = programs.generate("streamed", store=streamed_store, **WORK)["tokens"]
    with programs.daemon(streamed_store, ram="32MiB") as daemon, contextlib.ExitStack() as stack:
        work = WORK | {"memory": "40MiB", "threads": 1, "json": True}
        clients = [
            stack.enter_context(
                programs.start("infer-client generate", "streamed", daemon=address, **work)
            )
            for address in map(daemon.address, 2 * TRANSPORTS)
        ]
        for client in clients:
            out, err = client.communicate(timeout=PATIENCE_SECONDS)
            if client.returncode == 0:
                assert json.loads(out)["tokens"] == expected
            else:
                assert (client.returncode, out) == (1, b"")
                assert b"no room" in err
        assert any(client.returncode == 0 for client in clients)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_killed_client_gives_everything_back(programs, streamed_store, transport):
    def held():
        status = programs.json("shardctl status", daemon=daemon.address())
        return [status[key] for key in ("clients", "leases", "ram_leased", "ram_reserved")]

    with (
        programs.daemon(streamed_store) as daemon,
        client_in_mid_run(programs, daemon=daemon.address(transport)) as client,
    ):
        assert any(held())
        client.kill()
        wait_until(lambda: not any(held()))


def test_a_private_daemon_ends_with_its_killed_parent(programs, streamed_store):
    with client_in_mid_run(programs, store=streamed_store) as client:
        (daemon,) = psutil.Process(client.pid).children()
        assert daemon.name() == "shardd"
        client.kill()
        wait_until(lambda: has_ended(daemon))


def test_a_no_break_space_in_the_config_does_not_start_a_stray_store(programs):
    (programs.home / "shardd.toml").write_text('store =\u00a0"models"\n')
    assert "stray character" in programs.error("shardd", config="shardd.toml", status=2)
