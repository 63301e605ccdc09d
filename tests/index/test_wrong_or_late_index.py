"""A wrong --dependency-index fails before any upload. One that is only late does not."""

import socket

import pytest

from bot.errors import BadInput, Unavailable
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.pages import Link, render_page
from tests.support.http_stub import serving
from tests.support.releases import Heard

PIN = ["rocm==10.1"]


class Answers(dict):
    """Pages by path, and one answer for every other path."""

    def __init__(self, pages, otherwise):
        super().__init__({path: (200, page) for path, page in pages.items()})
        self.otherwise = otherwise

    def get(self, path, _):
        return super().get(path, self.otherwise)


def page(*hrefs):
    return render_page("Index", map(Link, hrefs)).encode()


HOST = {
    "/": page("nightly/", "new/"),
    "/nightly/": page("rocm/"),
    "/nightly/rocm/": page("rocm-10.0.tar.gz"),
    "/new/": page("numpy/"),
    "/new/numpy/": page("numpy-2.0-py3-none-any.whl"),
    "/empty/": page(),
    "/rootless/ext/": page("ext-0.9-py3-none-any.whl"),
    "/large/": page(*(f"p{number}/" for number in range(600))),
    "/large/p0/": page("p0-1.0-py3-none-any.whl"),
    "/welcome/": b"<html><body>It works!</body></html>",
}
ABSENT = pytest.mark.parametrize("absent", [(404, b""), (403, b"<Code>AccessDenied</Code>")])


def fails(local, url, error, cause):
    with pytest.raises(error, match=cause):
        local.one(requires=PIN, dependency_index=url)
    assert open_store(local.staging).walk("") == {}


@ABSENT
@pytest.mark.parametrize("path", ["/nigthly/", "/", "/nightly/rocm/", "/welcome/"])
def test_a_path_that_is_no_index_fails(local, absent, path):
    with serving(Answers(HOST, absent)) as host:
        fails(local, host.url + path, BadInput, "is no package index")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, b""), "it answers 403"),
        ((401, b""), "asks for a login"),
        ((200, b'<a href="/login">login</a>'), "it answers 200, and no project's page"),
        ((200, page("tool-1.0-py3-none-any.whl")), "is no package index"),
    ],
)
def test_a_host_with_one_answer_for_every_path_fails(local, answer, cause):
    with serving(Answers({}, answer)) as host:
        fails(local, f"{host.url}/nightly/", BadInput, cause)


def test_a_host_that_is_not_there_fails(local, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/"
        fails(local, url, Unavailable, "refused")
        monkeypatch.setattr(socket, "getaddrinfo", unknown)
        fails(local, url, Unavailable, "not known")


@ABSENT
@pytest.mark.parametrize("path", ["/nightly/", "/new/", "/empty/", "/rootless/", "/large/"])
def test_a_late_pin_is_staged_and_its_release_waits_for_it(local, absent, path):
    with serving(Answers(HOST, absent)) as host:
        options = {"dependency_index": host.url + path, "report": (heard := Heard())}
        manifest = local.one("ext", "1.0", requires=PIN, **options)

    assert "needs rocm==10.1" in heard.warnings[-1]
    assert "lacks so far" in heard.warnings[-1]
    assert local.prepare(manifest, contents=Contents()).waiting
    local.add_foreign("rocm", "10.1")
    assert not local.prepare(manifest, contents=Contents()).waiting
