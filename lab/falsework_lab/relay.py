"""Joins connections to the host's loopback with any API server inside the lab's namespace."""

import asyncio
import contextlib
import random
import socket

from falsework_lab.services import API_PORT


async def serve(listener: socket.socket, ports: list[int]) -> None:
    async def copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        while data := await source.read(1 << 20):
            target.write(data)
            await target.drain()

    async def join(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(to_client):
            from_api, to_api = await _connect(ports)

            async def send() -> None:
                with contextlib.suppress(OSError):
                    await copy(from_client, to_api)
                with contextlib.suppress(OSError):
                    to_api.write_eof()

            sending = asyncio.create_task(send())
            with contextlib.closing(to_api):
                try:
                    await copy(from_api, to_client)
                finally:
                    sending.cancel()

    server = await asyncio.start_server(join, sock=listener, backlog=1024)
    if API_PORT not in ports:
        await asyncio.start_server(join, "127.0.0.1", API_PORT, backlog=1024)
    await server.serve_forever()


async def _connect(ports: list[int]) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    *others, last = random.sample(ports, len(ports))
    for port in others:
        with contextlib.suppress(ConnectionRefusedError):
            return await asyncio.open_connection("127.0.0.1", port)
    return await asyncio.open_connection("127.0.0.1", last)
