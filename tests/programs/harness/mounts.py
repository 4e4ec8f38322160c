"""Real file systems on an empty folder. Each skips the test where it cannot be mounted."""

import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from .programs import PATIENCE_SECONDS, wait_until

SEARCH_PATH = os.pathsep.join(
    [os.environ["PATH"], "/usr/sbin", "/usr/lib/openssh", "/usr/libexec/openssh"]
)


def find(program, package):
    return shutil.which(program, path=SEARCH_PATH) or pytest.skip(
        f"{program} is missing: install {package}"
    )


@contextlib.contextmanager
def mounted(folder, *arguments):
    folder.mkdir()
    command = [find("mount", "mount"), *arguments, folder]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        pytest.skip(f"mounting is not allowed here: {result.stderr.strip()}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def tmpfs(folder, size):
    return mounted(folder, "-t", "tmpfs", "-o", f"size={size}", "tmpfs")


@contextlib.contextmanager
def xfs(folder):
    image = folder.with_suffix(".img")
    with image.open("wb") as file:
        file.truncate(320 << 20)  # mkfs.xfs refuses less than 300 MB.
    try:
        subprocess.run([find("mkfs.xfs", "xfsprogs"), "-q", "-m", "reflink=1", image], check=True)
        with mounted(folder, "-o", "loop", image):
            yield folder
    finally:
        image.unlink()


@contextlib.contextmanager
def sshfs(folder, served):
    """Mounts `served` through an SFTP server at the other end of a socket, with no sshd."""
    server = [find("sftp-server", "openssh-sftp-server")]
    client = [find("sshfs", "sshfs"), "-f", "-o", "passive", f":{served}", folder]
    folder.mkdir()
    near, far = socket.socketpair()
    with (
        near,
        far,
        subprocess.Popen(server, stdin=far, stdout=far) as serving,
        subprocess.Popen(client, stdin=near, stdout=near, stderr=subprocess.PIPE) as mounting,
    ):
        try:
            wait_until(lambda: folder.is_mount() or mounting.poll() is not None)
            if not folder.is_mount():
                pytest.skip(f"FUSE is not allowed here: {mounting.stderr.read().decode().strip()}")
            yield folder
        finally:
            mounting.terminate()  # It unmounts as it ends.
            try:
                mounting.wait(PATIENCE_SECONDS)
            finally:
                serving.kill()
