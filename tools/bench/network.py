"""Hosts on one machine: network namespaces around a bridge that leads nowhere else."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from .process import BenchError, Command, run_to_end

LINK = "eth0"


def tool(name: str) -> str:
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin"):
        return path
    raise BenchError(f"{name} is missing: install iproute2 and rsync")


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str = ""

    def command(self, *words: object) -> Command:
        return [tool("ip"), "netns", "exec", self.namespace, *words]

    def ip(self, words: str) -> str:
        return run_to_end([tool("ip"), "-netns", self.namespace, *words.split()])

    def limit_sending(self, bits_per_second: int) -> None:
        bucket = f"root tbf rate {bits_per_second}bit burst 1mb latency 50ms".split()
        run_to_end(self.command(tool("tc"), "qdisc", "add", "dev", LINK, *bucket))

    def bytes_sent(self) -> int:
        """As its link counts them, with headers and repeats."""
        (link,) = json.loads(self.ip(f"-json -statistics link show {LINK}"))
        return int(link["stats64"]["tx"]["bytes"])


@contextlib.contextmanager
def hosts(count: int) -> Iterator[list[Host]]:
    if os.geteuid() != 0:
        raise BenchError("only root can make network namespaces")
    prefix = f"shardd-bench-{os.getpid()}"
    switch = Host(f"{prefix}-switch")
    members = [Host(f"{prefix}-{number}", f"10.0.0.{number + 1}") for number in range(count)]
    with contextlib.ExitStack() as stack:
        for host in (switch, *members):
            run_to_end([tool("ip"), "netns", "add", host.namespace])
            stack.callback(run_to_end, [tool("ip"), "netns", "delete", host.namespace])
        switch.ip("link add name hub up type bridge")
        for number, host in enumerate(members):
            host.ip(f"link add {LINK} type veth peer name port{number} netns {switch.namespace}")
            switch.ip(f"link set port{number} master hub up")
            host.ip(f"address add {host.address}/24 dev {LINK}")
            host.ip(f"link set {LINK} up")
            host.ip("link set lo up")
        yield members
