"""A forward proxy on loopback. Only through it do names such as `github.test` lead anywhere."""

import asyncio
import socket
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOSTS = ("github.test", "blobs.test", "hooks.test", "index.test")


def named(url, host, scheme="https"):
    """The URL of a loopback server under another name. The proxy ends TLS for it."""
    return url.replace("http://127.0.0.1", f"{scheme}://{host}")


class Proxy:
    def __init__(self, tls):
        self.hosts, self.logins, self.sent = [], set(), b""
        """For each connection its host; each Proxy-Authorization; all that was passed on."""
        self.refuses, self._tls, self.tasks = False, tls, []

    async def serve(self, reader, writer):
        self.tasks.append(asyncio.current_task())
        with suppress(asyncio.CancelledError, OSError):
            await self._serve(reader, writer)
        writer.close()

    async def _serve(self, reader, writer):
        first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
        method, target, version = first.split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.hosts.append(url.hostname)
        self.logins.update(h.split()[-1] for h in headers if "proxy-authorization" in h.lower())
        if self.refuses:
            writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
            return
        answers, requests = await asyncio.open_connection("127.0.0.1", url.port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(self._tls)
        else:
            requests.write("\r\n".join([f"{method} {url.path} {version}", *headers]).encode())
        await asyncio.gather(self._pass(reader, requests, True), self._pass(answers, writer, False))

    async def _pass(self, reader, writer, outward):
        try:
            while data := await reader.read(65536):
                self.sent += data if outward else b""
                writer.write(data)
        finally:
            writer.close()


@asynccontextmanager
async def proxying(folder, monkeypatch):
    """Set HTTPS_PROXY and HTTP_PROXY, trust the proxy's certificate, and look up no name."""
    certificate = _certificate(folder / "proxy.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    # aiohttp reads that variable only when it is imported.
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", ssl.create_default_context())
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, f"{host} was not asked through the proxy")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    proxy = Proxy(tls)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        for name in ("https_proxy", "http_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://me:pa%40ss@{proxy.address}")
        yield proxy
        for task in proxy.tasks:
            task.cancel()


def _certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=proxy"), timedelta(days=1)
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, HOSTS)), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    secret = key.private_bytes(pem, form, serialization.NoEncryption())
    path.write_bytes(made.public_bytes(pem) + secret)
    return path
