"""A daemon is closed by default, and reading a store is not the right to change it."""

import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from .harness.cluster import free_port

MODEL = "streamed"


def certificate(folder, name):
    pair = {"tls_cert": folder / f"{name}.pem", "tls_key": folder / f"{name}.key"}
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", pair["tls_cert"], "-keyout", pair["tls_key"]]
    openssl = Path(sys.executable).with_name("openssl")
    subprocess.run([openssl, *request.split(), *names, *files], check=True, capture_output=True)
    return pair


@pytest.fixture
def tokens(programs):
    files = {flag: programs.home / flag for flag in ("token_file", "write_token_file")}
    for file in files.values():
        file.write_text(secrets.token_hex(32) + "\r\n", encoding="utf-8-sig")
    return files


def test_an_address_beyond_loopback_needs_tls_and_a_token(programs, tokens):
    pair = certificate(programs.home, "node")
    for half in ({}, pair, tokens):
        flags = half | {"store": programs.store, "listen": "0.0.0.0:0"}
        assert "--insecure" in programs.error("shardd", status=2, **flags)


def test_tls_and_tokens_decide_who_reads_and_who_changes(programs, start_node, tokens):
    pair = certificate(programs.home, "node")
    node = start_node(disk="256MiB", **pair, **tokens)
    over_tcp = {"daemon": node.tcp, "wait": 0}
    assert "SHARDD_TLS_CA" in programs.error("shardctl list", **over_tcp)
    programs.environment["SHARDD_TLS_CA"] = str(certificate(programs.home, "other")["tls_cert"])
    assert "SHARDD_TLS_CA" in programs.error("shardctl list", **over_tcp)
    over_tcp["wait"] = 60
    programs.environment["SHARDD_TLS_CA"] = str(pair["tls_cert"])
    assert "wants a token" in programs.error("shardctl list", **over_tcp)
    programs.environment["SHARDD_TOKEN"] = "made-up-for-this-test"
    assert "wants another token" in programs.error("shardctl list", **over_tcp)

    del programs.environment["SHARDD_TOKEN"]
    programs.environment["SHARDD_TOKEN_FILE"] = str(tokens["token_file"])
    programs.run("shardctl warm", MODEL, **over_tcp)
    assert programs.generate(MODEL, tokens=[1], max_tokens=1, **over_tcp)["tokens"]
    for command in (f"rm {MODEL}", "gc", f"warm {MODEL} --pin 1h", f"evict {MODEL}"):
        assert "may only read" in programs.error(f"shardctl {command}", **over_tcp)

    programs.environment["SHARDD_TOKEN_FILE"] = str(tokens["write_token_file"])
    programs.run("shardctl warm", MODEL, pin="1h", **over_tcp)
    programs.run("shardctl rm", MODEL, **over_tcp)
    for file in tokens.values():
        assert file.read_text(encoding="utf-8-sig").strip() not in node.log()


def test_nodes_reach_each_other_with_tls_and_the_token(programs, start_node, tokens):
    pair = certificate(programs.home, "node")
    secure = pair | {"token_file": tokens["token_file"], "tls_ca": pair["tls_cert"]}
    upstream = start_node(**secure)
    assert start_node(upstream=upstream.tcp, disk="256MiB", **secure).ask("warm", MODEL)


def test_loopback_tcp_may_only_read(programs, start_node):
    node = start_node()
    assert "may only read" in programs.error("shardctl rm", MODEL, daemon=node.tcp)
    assert programs.json("shardctl list", daemon=node.tcp)["models"]


def test_a_weak_or_shared_token_is_refused(programs, tokens):
    flags = {"store": programs.store, "listen": "127.0.0.1:0", "token_file": tokens["token_file"]}
    same = {"write_token_file": tokens["token_file"]}
    assert "the same" in programs.error("shardd", status=2, **flags, **same)
    tokens["token_file"].write_text("walrus\n")
    message = programs.error("shardd", **flags)
    assert "16 to 1024" in message
    assert "walrus" not in message


def test_a_second_daemon_is_refused_in_the_same_place(programs, start_node):
    node = start_node()
    own = {"store": programs.store, "state_dir": "state", "listen": f"127.0.0.1:{free_port()}"}
    for clash, words in [
        ({"state_dir": node.state, "socket": "other.sock"}, "another daemon"),
        ({"socket": node.state / "shardd.sock"}, "another daemon"),
        ({"listen": node.tcp}, "in use"),
    ]:
        assert words in programs.error("shardd", **own | clash)
    assert node.status()["version"]
