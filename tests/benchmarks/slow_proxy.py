"""A loopback proxy that delays each HTTP request, as the way to a real S3 would."""

import asyncio
import re
import subprocess
import sys
from contextlib import contextmanager, suppress

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1\.1\r\n")


@contextmanager
def delaying(endpoint, seconds):
    """The URL of a proxy to a loopback endpoint. It has a process, and so a GIL, of its own."""
    command = [sys.executable, __file__, endpoint.rpartition(":")[2], str(seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            yield f"http://127.0.0.1:{proxy.stdout.readline().strip()}"
        finally:
            proxy.kill()


async def _forward(reader, writer, seconds):
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            if seconds and _REQUEST.match(data):
                await asyncio.sleep(seconds)
            writer.write(data)
            await writer.drain()
    writer.close()


async def _serve(port, seconds):
    async def connected(reader, writer):
        answers, upstream = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_forward(reader, upstream, seconds), _forward(answers, writer, 0))

    server = await asyncio.start_server(connected, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
