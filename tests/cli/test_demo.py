import html
import json
import os
import re
import subprocess
import sys
from urllib.parse import urldefrag, urljoin
from urllib.request import ProxyHandler, build_opener

import pytest

pytestmark = pytest.mark.slow


def demo(*arguments):
    command = [sys.executable, "-m", "handlers.cli", "demo", "--once", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_the_demo_ships_the_green_cell_and_holds_the_other():
    result, story = demo()

    assert result == {
        "schema_version": 1,
        "cells": 2,
        "promoted": [{"platform": "linux", "python": "3.12", "ref": "release/2.14", "axes": {}}],
    }
    assert "py3.13 release/2.14: Blocked by gfx1151" in story
    assert "Python 3.12: installed amd-torch-device-gfx1100" in story
    assert "Python 3.13: pip finds nothing, since its run is blocked" in story
    assert "gfx110X (passed): installed amd-torch-device-gfx1100, amd-torch-device-gfx110x" in story
    assert "gfx1151 (failed): pip finds nothing" in story
    assert "gfx906 (bypassed): pip finds nothing" in story
    assert "/wheelgate retry" in story
    assert "gfx1151 passes. Check: Passed: 2 targets." in story


def test_every_link_from_the_dashboard_to_github_opens_a_page(tmp_path):
    command = [sys.executable, "-m", "handlers.cli", "demo"]
    environ = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environ, stdout=subprocess.PIPE, text=True) as process:
        try:
            home = next(line for line in process.stdout if "Ctrl-C" in line).split()[-1]
            pages = crawl(home)
        finally:
            process.terminate()

    headings = (re.search(r"<h1>acme/\w+: (\w+)", page) for page in pages)
    assert {found[1] for found in headings if found} >= {"Run", "Job", "Commit", "Pull"}


def crawl(home):
    """Open each local link on each page of the dashboard, and return the texts. A 404 raises."""
    opener, waiting, pages = build_opener(ProxyHandler({})), [home], {}
    while waiting:
        url = waiting.pop()
        # Links with a query go back night by night, almost without end.
        if url not in pages and url.startswith("http://127.0.0.1:") and "?" not in url:
            with opener.open(url, timeout=60) as response:
                pages[url] = response.read().decode(errors="replace")
            if url.startswith(home):
                links = re.findall(r'<a [^>]*href="([^"]+)"', pages[url])
                waiting += [urldefrag(urljoin(url, html.unescape(link))).url for link in links]
    return pages.values()


def test_the_recorded_nights_ship_their_seven_cells(shared):
    result, story = demo("--history", shared / "data/nightlies.csv")

    assert len(result["known_good"]) == 67
    assert sum(len(each["families"]) for each in result["known_good"]) == 181
    assert story.count("Known-good on ") == 6
    assert result["cells"] == 270
    assert sorted((c["platform"], c["ref"], c["python"]) for c in result["promoted"]) == [
        *(("linux", "release/2.11", python) for python in ("3.10", "3.11", "3.12", "3.14")),
        *(("linux", "release/2.13", python) for python in ("3.10", "3.11", "3.12")),
    ]
