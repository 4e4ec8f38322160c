"""A TCP relay on loopback that loses connections as a network does."""

import asyncio
import contextlib
import socket
import threading


class Relay:
    """Cuts each of the first `cuts` connections once `budget` bytes have come from the server."""

    def __init__(self, port, cuts=0, budget=0):
        self.port = port
        self.cuts = cuts
        self.budget = budget
        self.connections = 0
        self.silent_up_to = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.ended = threading.Event()
        self.thread = threading.Thread(target=lambda: asyncio.run(self.serve()))

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *error):
        self.ended.set()
        self.thread.join()

    def go_silent(self):
        """The connections so far stay open and carry nothing more, as if their host had died."""
        self.silent_up_to = self.connections

    async def serve(self):
        server = await asyncio.start_server(self.relay, sock=self.listener, limit=1 << 20)
        await asyncio.to_thread(self.ended.wait)
        server.close()

    async def relay(self, from_client, to_client):
        self.connections += 1
        number = self.connections
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)

        async def pump(reader, writer, budget):
            with contextlib.suppress(ConnectionError):
                while budget > 0 and (data := await reader.read(min(budget, 1 << 20))):
                    if number > self.silent_up_to:
                        budget -= len(data)
                        writer.write(data)
                        await writer.drain()
            to_client.transport.abort()
            to_server.transport.abort()

        endless = 1 << 62
        await asyncio.gather(
            pump(from_client, to_server, endless),
            pump(from_server, to_client, self.budget if number <= self.cuts else endless),
        )
