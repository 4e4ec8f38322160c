"""Shells of other users, who are numbers with no account."""

import os
import re
import shutil
import subprocess

from .programs import BIN, Programs

LAB = 61_000


def publish_programs(folder):
    """The checkout may be where other users cannot go, so they get the programs and libraries."""
    programs = [BIN / "shardd", BIN / "shardctl"]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    # The two programs can reach one library by different paths.
    libraries = dict(re.findall(r"(\S+) => (/\S+)", listing)).values()
    folder.mkdir()
    folder.chmod(0o755)
    for file in [*programs, *(path for path in libraries if not path.startswith(("/lib", "/usr")))]:
        source, target = os.path.realpath(file), folder / os.path.basename(file)
        if not subprocess.run(["ln", source, target], capture_output=True, check=False).returncode:
            if target.stat().st_mode & 0o005 == 0o005:
                continue
            target.unlink()
        shutil.copyfile(source, target)
        target.chmod(0o755)
    return folder


class User(Programs):
    def __init__(self, site, programs, uid, umask, groups=(LAB,)):
        super().__init__(site / f"home-{uid}")
        self.uid = uid
        self.identity = {"user": uid, "group": uid, "extra_groups": groups, "umask": umask}
        self.bin = programs
        self.store = site / "nas/store"
        self.environment |= {"SHARDD_STORE": str(self.store), "LD_LIBRARY_PATH": str(programs)}
        self.home.mkdir()
        self.own(self.home)

    def start(self, command, *arguments, streams=None, **flags):
        return super().start(command, *arguments, streams=self.identity | (streams or {}), **flags)

    def own(self, folder, mode=0o755, group=None):
        """Gives this user a folder and the files in it."""
        for path in (folder, *folder.iterdir()):
            os.chown(path, self.uid, group or self.uid)
            path.chmod(mode if path.is_dir() else mode & 0o666)
        return folder
