"""A proxy on loopback that makes an S3 server fail, and shows each write to a watcher."""

import random
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web
from yarl import URL

_ERROR = "<Error><Code>InternalError</Code><Message>Chaos</Message></Error>"
_HOP = ("connection", "expect", "transfer-encoding")


class FaultyS3:
    url: str

    def __init__(self, upstream, session, rate, seed, on_write, on_request):
        self._on_request = on_request
        self._upstream, self._session, self._on_write = upstream, session, on_write
        self._rate, self._random = rate, random.Random(seed)
        self.calls = self.faults = 0

    async def handle(self, request):
        try:
            body = await request.read()
        except ConnectionError:
            return web.Response(status=400)
        self.calls += 1
        await self._on_request(request)
        if self._random.random() >= self._rate:
            return await self._forward(request, body)
        self.faults += 1
        how, after = self._random.choice([500, 503, "drop"]), self._random.random() < 0.5
        if after:
            await self._forward(request, body)
        if how == "drop" and request.transport:
            request.transport.abort()
        return web.Response(status=503 if how == 503 else 500, text=_ERROR)

    async def _forward(self, request, body):
        # Host goes on as it came, since it is signed.
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _HOP}
        url = URL(self._upstream + request.raw_path, encoded=True)
        async with self._session.request(request.method, url, headers=headers, data=body) as answer:
            content = await answer.read()
        completes = request.method == "POST" and "uploadId" in request.query
        puts = request.method == "PUT" and "uploadId" not in request.query
        if answer.status == 200 and (completes or puts) and b"<Error>" not in content:
            # The writer waits meanwhile, so the watcher sees the store as this write left it.
            await self._on_write(request.path, body)
        told = {k: v for k, v in answer.headers.items() if k.lower() not in _HOP}
        return web.Response(status=answer.status, headers=told, body=content)


async def _go_on(request):
    """As aiohttp's own answer to `Expect`, but quiet about a client that was just killed."""
    with suppress(ConnectionError):
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0


async def _ignore(*_):
    pass


@asynccontextmanager
async def faulty_s3(upstream, rate, seed, on_write=_ignore, on_request=_ignore):
    automatic = ("Content-Type", "Accept", "Accept-Encoding")
    async with aiohttp.ClientSession(auto_decompress=False, skip_auto_headers=automatic) as session:
        proxy = FaultyS3(upstream, session, rate, seed, on_write, on_request)
        app = web.Application()
        app.router.add_route("*", "/{key:.*}", proxy.handle, expect_handler=_go_on)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            proxy.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield proxy
        finally:
            await runner.cleanup()
