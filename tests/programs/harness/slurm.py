"""A real Slurm of one node, on loopback, with all its files in one folder. It needs root."""

import contextlib
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .cluster import free_port
from .programs import PATIENCE_SECONDS, wait_until

PROGRAMS = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "sinfo")

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
SchedulerParameters=batch_sched_delay=0
Prolog={folder}/prolog
PrologFlags=Alloc
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=node Default=YES
"""


@dataclass(frozen=True)
class Slurm:
    folder: Path

    def run(self, *words, environment=None):
        variables = {"PATH": "/usr/bin:/bin", "SLURM_CONF": str(self.folder / "slurm.conf")}
        return subprocess.run(
            words,
            env=variables | (environment or {}),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )

    def node_state(self):
        return self.run("sinfo", "--noheader", "--format=%T").stdout.strip()

    def set_prolog(self, command):
        (self.folder / "prolog").write_text(f"#!/bin/sh\nexec {command}\n")
        (self.folder / "prolog").chmod(0o755)

    def batch(self, *words, environment):
        """Runs a job to its end. The result has the job's own status and output."""
        out, err = self.folder / "out", self.folder / "err"
        result = self.run("sbatch", "--wait", "-o", out, "-e", err, *words, environment=environment)
        assert result.stdout.startswith("Submitted"), result.stderr
        result.stdout, result.stderr = out.read_text(), err.read_text()
        return result


@contextlib.contextmanager
def one_node():
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        folder.chmod(0o755)
        slurm = Slurm(folder)
        slurm.set_prolog("true")
        configuration = folder / "slurm.conf"
        configuration.write_text(
            CONFIGURATION.format(folder=folder, controller_port=free_port(), node_port=free_port())
        )

        def start(*words):
            process = stack.enter_context(subprocess.Popen(words, cwd=folder))
            stack.callback(process.terminate)

        subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D", "-f", configuration)
        start("slurmd", "-D", "-f", configuration, "-N", "node")
        wait_until(lambda: slurm.node_state() == "idle")
        yield slurm
