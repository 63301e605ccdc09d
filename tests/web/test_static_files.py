from importlib.resources import files

import aiohttp

TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


async def test_each_static_file_is_served_with_its_type_and_the_security_headers(world):
    paths = list((files("handlers.web.dashboard") / "static").iterdir())
    assert paths
    for path in paths:
        async with aiohttp.request("GET", f"{world.server.url}/static/{path.name}") as response:
            assert await response.read() == path.read_bytes()
        assert (response.content_type, response.charset) == (TYPES[path.suffix], "utf-8")
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
