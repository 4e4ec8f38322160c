"""A stand-in for the Hub and its content network on loopback, which serves one repository."""

import contextlib
import enum
import hashlib
import json
import re
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

import pytest

from .checkpoints import Recipe
from .programs import PATIENCE_SECONDS

WEIGHTS = "model-00001-of-00002.safetensors"
OTHER_WEIGHTS = "model-00002-of-00002.safetensors"
# Where `Hub.faults` takes a file's name, this stands for the description of the repository.
DESCRIPTION = "/api"


class Fault(enum.Enum):
    BREAK = "sends half, and hangs up"
    STALL = "sends half, and then nothing"
    SILENCE = "does not answer"
    IGNORE_RANGE = "sends everything with status 200"
    WRONG_RANGE = "sends everything with status 206"


@dataclass(frozen=True)
class Refusal:
    status: int
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict


def is_large(name):
    return name.endswith((".safetensors", ".bin"))


def published_hash(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


class Server(ThreadingHTTPServer):
    def __init__(self, handler, hub, host):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://{host}:{self.server_port}"
        self.hub = hub
        self.requests = []

    @contextlib.contextmanager
    def running(self):
        with self:
            threading.Thread(target=self.serve_forever, args=(0.01,)).start()
            try:
                yield self
            finally:
                self.hub.closing.set()
                self.shutdown()


class Hub(Server):
    ID = "lab/tiny"
    COMMIT = "c0ffee" + "0" * 34

    def __init__(self, folder):
        super().__init__(HubHandler, self, "127.0.0.1")
        # The real Hub, too, sends downloads of large files on to another host.
        self.network = Server(ContentHandler, self, "localhost")
        self.files = {file.name: file.read_bytes() for file in folder.iterdir()}
        self.commits = {self.COMMIT: self.files}
        self.refs = {"main": self.COMMIT}
        # Laid over the description. A mirror may list no sizes and hashes in it.
        self.description = {}
        self.lists_hashes = True
        # The token that opens the repository, if it is gated or private.
        self.token = None
        # By file name: what is sent in place of the published content.
        self.tampered = {}
        # By file name: what goes wrong with its next downloads.
        self.faults = defaultdict(list)
        # By file name: the bytes of content that were sent.
        self.sent = defaultdict(int)
        # If set, downloads of large files wait for each other here.
        self.barrier = None
        self.closing = threading.Event()

    def commit(self, ref, changes):
        """Points `ref` at a new commit: the first one with some files changed."""
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = self.files | changes
        self.refs[ref] = commit
        return commit

    def restrict(self, kind):
        self.token = "made-up-for-this-test"
        self.description |= {"gated": {"gated": "manual"}, "private": {"private": True}}[kind]

    def forget(self):
        for record in (self.requests, self.network.requests, self.sent):
            record.clear()

    def ranges_of(self, name):
        downloads = (r for r in self.network.requests if r.method == "GET")
        return [r.headers.get("Range") for r in downloads if r.path.endswith(name)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.hub = self.server.hub
        self.server.requests.append(Request(self.command, self.path, dict(self.headers)))
        with contextlib.suppress(ConnectionError):
            self.route(urlsplit(self.path).path)

    def do_HEAD(self):
        self.do_GET()

    def send_file(self, name, content, headers):
        faults = self.hub.faults[name]
        fault = faults.pop(0) if faults and self.command == "GET" else None
        if isinstance(fault, Refusal):
            self.answer(fault.status, fault.headers, b"an error page")
            return
        status, body = 200, self.hub.tampered.get(name, content)
        match = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if match and fault != Fault.IGNORE_RANGE:
            first = 0 if fault == Fault.WRONG_RANGE else int(match[1])
            last = int(match[2] or len(body) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
            status, body = 206, body[first : last + 1]
        headers["Content-Length"] = len(body)
        if fault in (Fault.BREAK, Fault.STALL):
            body = body[: len(body) // 2]
        if fault != Fault.SILENCE:
            if self.command == "GET" and name != DESCRIPTION:
                self.hub.sent[name] += len(body)
            self.answer(status, headers, body)
        if fault in (Fault.STALL, Fault.SILENCE):
            self.hub.closing.wait()

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        """`Server.requests` is the log."""


class HubHandler(Handler):
    def route(self, path):
        hub = self.hub
        match = re.fullmatch(
            rf"(?:/api/models)?/{hub.ID}/(revision|tree|resolve)/([^/]+)/?(.*)", path
        )
        is_stranger = hub.token and self.headers["Authorization"] != f"Bearer {hub.token}"
        if not match or (is_stranger and hub.description.get("private")):
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
            return
        action, revision, name = map(unquote, match.groups())
        commit = hub.refs.get(revision, revision)
        if commit not in hub.commits:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif action == "revision":
            self.describe(commit)
        elif action == "tree":
            self.list_tree(commit)
        elif is_stranger:
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        elif name in hub.commits[commit]:
            self.resolve(commit, name)
        else:
            self.answer(404, {"X-Error-Code": "EntryNotFound"})

    def entries(self, commit):
        """Each file's name, size, git blob, and record in large file storage."""
        for name, content in self.hub.commits[commit].items():
            size, digest = len(content), published_hash(name, content)
            if is_large(name):
                lfs = {"sha256": digest, "oid": digest, "size": size, "pointerSize": 131}
                yield name, size, published_hash("pointer", digest.encode()), {"lfs": lfs}
            else:
                yield name, size, digest, {}

    def describe(self, commit):
        detailed = self.hub.lists_hashes and "blobs=true" in self.path
        siblings = [
            {"rfilename": name} | ({"size": size, "blobId": blob} | lfs if detailed else {})
            for name, size, blob, lfs in self.entries(commit)
        ]
        info = {"id": Hub.ID, "sha": commit, "gated": False, "private": False, "siblings": siblings}
        self.send_file(DESCRIPTION, json.dumps(info | self.hub.description).encode(), {})

    def list_tree(self, commit):
        tree = [
            {"type": "file", "path": name, "size": size, "oid": blob} | lfs
            for name, size, blob, lfs in self.entries(commit)
        ]
        self.answer(200, {}, json.dumps(tree).encode())

    def resolve(self, commit, name):
        content = self.hub.commits[commit][name]
        tag = f'"{published_hash(name, content)}"'
        headers = {"X-Repo-Commit": commit}
        if is_large(name):
            signature = len(self.server.requests)
            headers |= {
                "X-Linked-ETag": tag,
                "X-Linked-Size": len(content),
                "Location": f"{self.hub.network.url}/{signature}/{commit}/{quote(name)}",
            }
            self.answer(302, headers)
        else:
            self.send_file(name, content, headers | {"ETag": tag})


class ContentHandler(Handler):
    def route(self, path):
        _, _signature, commit, name = unquote(path).split("/", 3)
        if self.hub.barrier and self.command == "GET":
            self.hub.barrier.wait(PATIENCE_SECONDS / 4)
        # It looks like a SHA-256, and is none.
        self.send_file(name, self.hub.commits[commit][name], {"ETag": f'"{"e" * 64}"'})


@pytest.fixture
def published(checkpoint):
    """The folder that `hub` serves."""
    return checkpoint(Recipe(max_file_size="200KB"), "byte-level")


@pytest.fixture
def hub(programs, published):
    with Hub(published).running() as server, server.network.running():
        programs.environment |= {"HF_ENDPOINT": server.url, "HF_HUB_OFFLINE": "0"}
        yield server


def digests(programs, name):
    return {t["name"]: t["sha256"] for t in programs.json("shardctl show", name)["tensors"]}
