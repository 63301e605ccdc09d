"""A pin on an sdist in another bucket, behind an aggregate index of `pins_from`."""

import json

import pytest

from bot.wheels.contents import Contents
from tests.support.http_stub import serving

SDIST = "rocm-7.1.tar.gz"


def as_json(**file):
    files = [{"filename": SDIST, "url": f"../../core/{SDIST}", "hashes": {}} | file]
    return json.dumps({"meta": {"api-version": "1.1"}, "name": "rocm", "files": files}).encode()


@pytest.fixture
def waiting(local):
    """Why a build waits, given the aggregate's answer for `rocm` and the other bucket's page."""
    build = local.one(requires=["rocm[libraries]==7.1"])
    with serving({}) as aggregate, serving({}) as bucket:

        def ask(status, body=b"", location=None):
            if location:
                bucket.answers["/core/rocm/"] = aggregate.answers["/core/rocm/"] = 200, body
                aggregate.locations["/all/rocm/"] = location.format(bucket=bucket.url)
            aggregate.answers["/all/rocm/"] = status, body
            plan = local.prepare(build, contents=Contents(pins_from=[f"{aggregate.url}/all"]))
            assert plan.problems == ()
            return " ".join(plan.waiting), plan.outage

        yield ask


def test_a_pin_is_met_by_html_json_and_redirected_project_pages(waiting):
    relative = f"<a href='../{SDIST}#sha256=00'>rocm</a>".encode()
    answers = [
        (200, relative),
        (200, f'<base href="/core/"><A HREF="{SDIST}?signature=a&amp;b">x</A>'.encode()),
        (200, as_json()),
        (200, as_json(hashes={"sha256": "ab"}, yanked=False, **{"requires-python": ">=3.9"})),
        *((status, relative, "{bucket}/core/rocm/") for status in (301, 302, 307, 308)),
        (302, as_json(), "../../core/rocm/"),
    ]

    assert [waiting(*each) for each in answers] == [("", False)] * len(answers)


def test_a_file_that_pip_would_not_take_is_waited_for(waiting):
    answers = [
        (403,),
        (200, as_json(url="rocm-7.0.tar.gz")),
        (200, as_json(url="http://[")),
        (200, as_json(yanked=True)),
        (200, as_json(yanked="Broken.")),
        (200, as_json(**{"requires-python": ">=3.99"})),
    ]

    for why, outage in (waiting(*each) for each in answers):
        assert ("rocm" in why, "/all" in why, outage) == (True, True, False)


def test_an_outage_is_waited_out_and_named(waiting):
    causes = {
        "answered 503": (503,),
        "answered 429": (429,),
        "is no page of a package index (": (200, as_json()[:40]),
        "is no page of a package index (meta": (200, b'{"message": "Internal error"}'),
        "answered 302": (302, b"", "/all/rocm/"),
    }

    for cause, answer in causes.items():
        why, outage = waiting(*answer)
        assert ("an index of pins_from is down" in why, cause in why, outage) == (
            True,
            True,
            True,
        ), why
