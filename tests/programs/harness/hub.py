"""A stand-in for the Hub on loopback, which serves one folder as one repository."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    ID = "lab/tiny"
    COMMIT = "c0ffee" + "0" * 34

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {file.name: file.read_bytes() for file in folder.iterdir()}
        self.digests = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        self.requests = []
        self.bytes_sent = 0
        # The token that opens the repository, if it is gated.
        self.token = None
        # Files whose next download breaks off half way.
        self.flaky = set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        place, _, name = self.path.rpartition("/")
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        elif place == f"/api/models/{hub.ID}/revision":
            self.describe(name)
        elif place == f"/{hub.ID}/resolve/{hub.COMMIT}" and name in hub.files:
            # The real Hub, too, sends downloads on to a content network.
            link = {
                "X-Linked-ETag": f'"{hub.digests[name]}"',
                "X-Linked-Size": len(hub.files[name]),
            }
            self.answer(302, link | {"Location": f"{hub.url}/content/{name}"})
        elif place == "/content":
            self.download(name)
        else:
            self.answer(404, {"X-Error-Code": "RepoNotFound"})

    def do_HEAD(self):
        self.do_GET()

    def describe(self, revision):
        if revision not in ("main", Hub.COMMIT):
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
            return
        siblings = [{"rfilename": name} for name in self.server.files]
        self.answer(200, {}, json.dumps({"sha": Hub.COMMIT, "siblings": siblings}).encode())

    def download(self, name):
        body = self.server.files[name]
        status, headers = 200, {}
        if match := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(match[1]), int(match[2] or len(body) - 1)
            status, headers = 206, {"Content-Range": f"bytes {first}-{last}/{len(body)}"}
            body = body[first : last + 1]
        if self.command == "GET" and name in self.server.flaky:
            self.server.flaky.remove(name)
            headers["Content-Length"] = len(body)
            body = body[: len(body) // 2]
        self.answer(status, headers, body)

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.bytes_sent += len(body)
            self.wfile.write(body)

    def log_message(self, *_):
        """`Hub.requests` is the log."""
