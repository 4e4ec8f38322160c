"""A daemon with `--http`, and requests to it."""

import contextlib
import http.client
import re

from .cluster import cluster
from .programs import PATIENCE_SECONDS


@contextlib.contextmanager
def monitored(programs, **flags):
    """Starts a node with a disk tier, and makes it the user's daemon."""
    with cluster(programs) as start:
        node = start(**{"http": "127.0.0.1:0", "disk": "256MiB"} | flags)
        node.http_port = int(re.search(r"HTTP on port (\d+)\n", node.log())[1])
        programs.environment["SHARDD_ADDRESS"] = node.address
        yield node


def fetch(node, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", node.http_port, PATIENCE_SECONDS)
    with contextlib.closing(connection):
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
    return response
