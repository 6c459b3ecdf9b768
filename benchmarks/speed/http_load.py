"""A load generator for HTTP that takes little of the processor that it shares with the server."""

import asyncio
import re
import time
from itertools import cycle
from typing import NamedTuple
from urllib.parse import urlsplit

import uvloop

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


class Load(NamedTuple):
    seconds: float
    latencies: list[float]  # of every request


def post(path, body, headers):
    """A whole request, as bytes."""
    headers = {"Host": "bench", "Content-Type": "application/json", **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


def send(url, requests, status, connections, seconds, rate=None):
    """Send the requests round and round, as fast as they are answered or else at a steady `rate`.

    At a steady rate, a latency counts from when its request was due, so a stall hides nothing.
    """
    return uvloop.run(_send(urlsplit(url), cycle(requests), status, connections, seconds, rate))


async def _send(address, requests, status, connections, seconds, rate):
    links = [
        await asyncio.open_connection(address.hostname, address.port) for _ in range(connections)
    ]
    began, latencies = time.perf_counter(), []

    async def use(turn, reader, writer):
        while (due := began + turn / rate if rate else time.perf_counter()) < began + seconds:
            if rate:
                await asyncio.sleep(due - time.perf_counter())
            start = min(due, time.perf_counter())  # a timer can fire a moment early
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.search(head)[1]))
            assert head.startswith(b"HTTP/1.1 %d" % status), head + body
            latencies.append(time.perf_counter() - start)
            turn += connections
        writer.close()

    await asyncio.gather(*(use(turn, *link) for turn, link in enumerate(links)))
    return Load(time.perf_counter() - began, latencies)
