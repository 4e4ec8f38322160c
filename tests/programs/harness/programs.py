"""Runs the programs as a user would, away from the real user's store, daemon and tokens."""

import contextlib
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch

BIN = Path(os.environ.get("SHARDD_BIN", Path(__file__).parents[3] / "build/bin")).absolute()
NAMES = ("shardd", "shardctl", "infer-client")

# Only a hang takes this long.
PATIENCE_SECONDS = 120

INHERITED = ("PATH", "SHARDD_READER", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def to_words(arguments, flags):
    """Spells `max_tokens=3` as `--max-tokens 3`. A list holds ids, and a tuple repeats its flag."""
    words = [str(argument) for argument in arguments]
    for name, values in flags.items():
        flag = "--" + name.replace("_", "-")
        for value in values if isinstance(values, tuple) else (values,):
            if value is True:
                words.append(flag)
            elif isinstance(value, list):
                words += [flag, ",".join(map(str, value))]
            else:
                words += [flag, str(value)]
    return words


@dataclass(frozen=True)
class Daemon:
    socket: Path
    port: int

    def address(self, transport="shared-memory"):
        return {"shared-memory": f"unix:{self.socket}", "grpc": f"127.0.0.1:{self.port}"}[transport]


class Programs:
    """One user's shell. A command is a string such as "shardctl import"."""

    def __init__(self, home):
        self.bin = BIN
        self.home = home
        self.store = home / "store"
        self.environment = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "HOME": str(home),
            "SHARDD_STORE": str(self.store),
            "HF_HUB_OFFLINE": "1",
            "CUDA_VISIBLE_DEVICES": "",
        }

    @contextlib.contextmanager
    def start(self, command, *arguments, streams=None, **flags):
        """Runs a command in the background, and kills it if it outlasts the block."""
        program, *subcommand = command.split()
        words = [self.bin / program, *subcommand, *to_words(arguments, flags)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | (streams or {})
        with subprocess.Popen(words, env=self.environment, cwd=self.home, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def attempt(self, command, *arguments, stdin="", **flags):
        with self.start(command, *arguments, **flags) as process:
            out, err = process.communicate(stdin.encode(), PATIENCE_SECONDS)
        return subprocess.CompletedProcess(
            process.args, process.returncode, out.decode(), err.decode(errors="replace")
        )

    def run(self, command, *arguments, **flags):
        result = self.attempt(command, *arguments, **flags)
        assert result.returncode == 0, result.stderr
        return result

    def json(self, command, *arguments, **flags):
        return json.loads(self.run(command, *arguments, json=True, **flags).stdout)

    def error(self, command, *arguments, status=1, **flags):
        """The message of a command that must fail, and print nothing else."""
        result = self.attempt(command, *arguments, **flags)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        _, prefix, message = result.stderr.partition(f"{command.split()[0]}: error: ")
        assert prefix, result.stderr
        return message

    def generate(self, model, *prompt, **flags):
        return self.json("infer-client generate", model, *prompt, **flags)

    def plan(self, model, **flags):
        return self.json("infer-client plan", model, **flags)

    def tokenize(self, model, prompt, **flags):
        if "\r" in prompt:  # Standard input would lose it.
            return self.json("infer-client tokenize", model, prompt, **flags)
        return self.json("infer-client tokenize", model, "-", stdin=prompt, **flags)

    def logits(self, model, *prompt, **flags):
        file = self.home / "logits.safetensors"
        self.run("infer-client logits", model, *prompt, out=file, **flags)
        tensors = safetensors.torch.load(file.read_bytes())
        file.unlink()
        assert list(tensors) == ["logits"]
        return tensors["logits"]

    def stream(self, model, *prompt, **flags):
        """Each write that `generate` makes to its output. A pipe would run them together."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.settimeout(PATIENCE_SECONDS)
        command = ("infer-client generate", model, *prompt)
        with ours, self.start(*command, streams={"stdout": theirs}, **flags) as process:
            theirs.close()
            writes = list(iter(lambda: ours.recv(1 << 16), b""))
            assert process.wait(PATIENCE_SECONDS) == 0, process.stderr.read().decode()
        return writes

    @contextlib.contextmanager
    def daemon(self, store=None, ram="256MiB", **flags):
        # A socket's path has room for about 100 bytes, which pytest's folders can exceed.
        with tempfile.TemporaryDirectory() as state, open(Path(state, "log"), "w") as log:
            flags |= {"store": store or self.store, "state_dir": state, "listen": "127.0.0.1:0"}
            with self.start("shardd", streams={"stderr": log}, ram=ram, **flags) as process:

                def announcement():
                    text = Path(log.name).read_text()
                    assert process.poll() is None, text
                    return re.search(r"at unix:(.+) and on port (\d+)\n", text)

                path, port = wait_until(announcement).groups()
                yield Daemon(Path(path), int(port))
                process.terminate()
                assert process.wait(PATIENCE_SECONDS) == 0, Path(log.name).read_text()
