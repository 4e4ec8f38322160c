"""Real daemons on loopback, which can be killed and started again in the same place."""

import contextlib
import socket
import tempfile
from pathlib import Path

from .programs import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Node:
    def __init__(self, programs, stack, **flags):
        self.programs = programs
        self.stack = stack
        # A socket's path has room for about 100 bytes, which pytest's folders can exceed.
        self.state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.address = f"unix:{self.state}/shardd.sock"
        self.tcp = flags.pop("listen", None) or f"127.0.0.1:{free_port()}"
        self.flags = {"state_dir": self.state, "listen": self.tcp, "ram": "48MiB"} | flags
        self.process = None

    def start(self):
        log = self.stack.enter_context(open(self.state / "log", "w"))  # noqa: SIM115
        self.process = self.stack.enter_context(
            self.programs.start("shardd", streams={"stderr": log}, **self.flags)
        )

        def is_up():
            assert self.process.poll() is None, self.log()
            return " at unix:" in self.log()

        wait_until(is_up)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return (self.state / "log").read_text()

    def ask(self, command, *arguments, **flags):
        return self.programs.json(f"shardctl {command}", *arguments, daemon=self.address, **flags)

    def refusal(self, command, *arguments, **flags):
        return self.programs.error(f"shardctl {command}", *arguments, daemon=self.address, **flags)

    def status(self):
        return self.ask("status")

    def share(self, model, tier):
        found = [entry for entry in self.status()["models"] if entry["name"] == model]
        return found[0][f"{tier}_bytes"] / found[0]["bytes"] if found else 0

    def cached_files(self):
        return sorted((self.state / "disk").iterdir(), key=lambda file: -file.stat().st_size)


@contextlib.contextmanager
def cluster(programs):
    """Gives a function that starts a node, on the user's store unless it has an upstream."""
    with contextlib.ExitStack() as stack:

        def start(**flags):
            origin = {} if "upstream" in flags else {"store": programs.store}
            return Node(programs, stack, **origin | flags).start()

        yield start
