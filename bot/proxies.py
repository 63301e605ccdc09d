"""Which proxy an outgoing call goes through."""

import re
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from bot.errors import Unavailable

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_PROXY = re.compile(r"https?://([^/?#\s]*@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?", re.I)


def proxy_for(url: str) -> str | None:
    """Return the URL in HTTPS_PROXY or HTTP_PROXY, or None for loopback and hosts in NO_PROXY."""
    target = urlsplit(url)
    proxy = getproxies().get(target.scheme, "").strip()
    host = target.netloc.rpartition("@")[2]
    if not proxy or _LOOPBACK.fullmatch(target.hostname or "") or proxy_bypass(host):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not _PROXY.fullmatch(proxy):
        # The value stays out of the message, since it may hold a password.
        raise Unavailable(
            f"{target.scheme.upper()}_PROXY must be like http://HOST:PORT or "
            "http://USER:PASSWORD@HOST:PORT, with the password percent-encoded."
        )
    return proxy
