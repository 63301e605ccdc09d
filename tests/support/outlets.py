"""Where config/publish.yml sends a release: devpi-server, and GitHub's releases for the real gh."""

import base64
import hashlib
import json
import shutil
import subprocess
from contextlib import asynccontextmanager

import aiohttp
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.examples import example
from bot.wheels.pages import parse_page
from tests.support.runner import Runner
from tests.support.servers import ROOT, free_port, until

TOOLS = ROOT / ".tools" / "bin"


def _tool(name):
    return shutil.which(name, path=TOOLS) or pytest.skip(f"{name} is absent")


class Devpi:
    """An index that, like PyPI, takes the same bytes again and refuses others."""

    def __init__(self, port):
        self.login_url, self.token = f"http://127.0.0.1:{port}/+login", ""
        self.upload_url = f"http://127.0.0.1:{port}/root/public/"
        self.index_url = f"{self.upload_url}+simple/"

    async def log_in(self):
        """A password would be hashed for each request, which is slow by design."""
        user, headers = {"user": "root", "password": "dummy"}, {"Accept": "application/json"}
        async with aiohttp.request("POST", self.login_url, json=user, headers=headers) as answer:
            self.token = (await answer.json())["result"]["password"]

    async def set(self, method="PATCH", **settings):
        settings = {"bases": [], "volatile": False} | settings
        basic = base64.b64encode(f"root:{self.token}".encode()).decode()
        headers = {"Authorization": f"Basic {basic}", "Accept": "application/json"}
        url = self.upload_url.rstrip("/")
        async with aiohttp.request(method, url, json=settings, headers=headers) as answer:
            assert answer.ok, await answer.text()

    async def hashes(self):
        """Of the bytes that it serves."""
        found = {}
        async with aiohttp.ClientSession(raise_for_status=True) as session:

            async def links(url):
                async with session.get(url) as page:
                    return parse_page(await page.text(), url)

            for project in await links(self.index_url):
                for link in await links(project.href):
                    async with session.get(link.href) as file:
                        found[link.name] = hashlib.sha256(await file.read()).hexdigest()
        return found


@asynccontextmanager
async def devpi_server(folder):
    port, place = free_port(), ["--serverdir", folder]
    init = [_tool("devpi-init"), *place, "--no-root-pypi", "--root-passwd", "dummy"]
    subprocess.run(init, check=True, capture_output=True)
    serve = [_tool("devpi-server"), *place, "--offline-mode", "--host=127.0.0.1", f"--port={port}"]
    # By default it spends seconds on deriving its keys.
    serve += ["--argon2-memory-cost=8", "--argon2-parallelism=1", "--argon2-time-cost=1"]
    with (folder / "log").open("w") as log, subprocess.Popen(serve, stdout=log, stderr=log) as own:
        devpi = Devpi(port)

        async def made():
            assert own.poll() is None, (folder / "log").read_text()
            try:
                await devpi.log_in()
            except aiohttp.ClientConnectionError:
                return False
            return True

        try:
            await until(made)
            await devpi.set("PUT")
            yield devpi
        finally:
            own.kill()


def _forbidden():
    return web.json_response({"message": "Resource not accessible by integration"}, status=403)


class Releases:
    """The calls that gh makes for one tag, answered as GitHub answers a workflow's token."""

    def __init__(self):
        self.release, self.assets, self.uploads, self.is_down = None, {}, 0, False
        self.is_immutable = True
        """Whether publishing freezes a release's assets."""
        self.branches, self.tags = {"main": "a" * 40}, {}
        self.other_workflows = set()
        """The commits whose workflows differ from the default branch's."""
        self.guards_refs = False
        """Whether a tag at such a commit is refused too, as some users report."""
        self.others, self.latest = [], None
        """The repository's other releases, and the tag that is marked as Latest."""

    @property
    def state(self):
        return self.release and ("draft" if self.release["draft"] else "published")

    @property
    def is_frozen(self):
        return self.is_immutable and self.state == "published"

    def write(self, changes):
        """Create or edit the release. False if that needs the Workflows permission."""
        release = (self.release or {"target_commitish": "main", "prerelease": False}) | changes
        target = release["target_commitish"]
        if (commit := self.branches.get(target, target)) in self.other_workflows:
            return False
        if not release["draft"] and self.state != "published":
            self.tags.setdefault(release["tag_name"], commit)
            if not release["prerelease"] and changes.get("make_latest", "true") == "true":
                self.latest = release["tag_name"]
        self.release = release
        return True

    def _shown(self, base):
        assets = [
            {"name": name, "digest": f"sha256:{sha256}", "state": "uploaded"}
            | {"url": f"{base}/assets/{name}"}
            for name, sha256 in self.assets.items()
        ]
        urls = {"url": f"{base}/1", "upload_url": f"{base}/1/assets{{?name,label}}"}
        return self.release | urls | {"id": 1, "assets": assets, "immutable": self.is_frozen}

    async def answer(self, request):
        body = await request.read()
        if self.is_down:
            return web.json_response({"message": "Server Error"}, status=500)
        if request.path == "/graphql":
            found = self.state and {"databaseId": 1, "isDraft": self.state == "draft"}
            return web.json_response({"data": {"repository": {"release": found}}})
        parts = request.path.split("/")
        base = f"http://{request.host}{'/'.join(parts[:4])}/releases"
        if parts[4] != "releases":
            return self._git(request.method, parts[4:], body)
        match request.method, parts[4:], self.state:
            case "GET", ["releases"], _:
                return self._page(request, [self._shown(base), *self.others])
            case ("POST", ["releases"], None) | ("PATCH", ["releases", "1"], str()):
                if not self.write(json.loads(body)):
                    return _forbidden()
            case ("GET", ["releases", "1"], str()) | ("GET", ["releases", "tags", _], "published"):
                pass
            case "POST", ["releases", "1", "assets"], str() if not (
                self.is_frozen or request.query["name"] in self.assets
            ):
                self.assets[request.query["name"]] = hashlib.sha256(body).hexdigest()
                self.uploads += 1
            case "DELETE", ["releases", "assets", name], str() if not self.is_frozen:
                del self.assets[name]
                return web.Response(status=204)
            case method, _, _:
                return web.json_response({"message": "No"}, status=404 if method == "GET" else 422)
        return web.json_response(self._shown(base))

    def _git(self, method, path, body):
        match method, path:
            case "GET", ["git", "ref", "tags", tag] if tag in self.tags:
                return web.json_response({"object": {"sha": self.tags[tag]}})
            case "GET", ["commits", *name]:
                return web.json_response({"sha": self.branches.get("/".join(name), name[0])})
            case "POST", ["git", "refs"]:
                ref = json.loads(body)
                if self.guards_refs and ref["sha"] in self.other_workflows:
                    return _forbidden()
                if (tag := ref["ref"].removeprefix("refs/tags/")) in self.tags:
                    return web.json_response({"message": "Reference already exists"}, status=422)
                self.tags[tag] = ref["sha"]
                return web.json_response(ref, status=201)
        return web.json_response({"message": "Not Found"}, status=404)

    def _page(self, request, releases):
        """Two releases to a page, so that a caller must follow the links."""
        page = int(request.query.get("page", 1))
        more = f'<http://{request.host}{request.path}?page={page + 1}>; rel="next"'
        headers = {"Link": more} if releases[2 * page :] else {}
        return web.json_response(releases[2 * page - 2 : 2 * page], headers=headers)


class Outlets:
    def __init__(self, folder, devpi, releases, proxy):
        self.folder, self.devpi, self.releases, self.proxy = folder, devpi, releases, proxy
        self.runs, self.log = 0, ""

    async def publish(self, run, release_url, before=None):
        """Play the workflow for a dispatched run. Returns the step that failed, if any.

        `before` maps a step's name to a function that is awaited before it.
        """
        [job] = yaml.load(example("publish.yml"), yaml.BaseLoader)["jobs"].values()
        context = {f"inputs.{name}": value for name, value in run.inputs.items()} | {
            "vars.WHEELGATE_RELEASE_URL": release_url,
            "vars.PYPI_INDEX": self.devpi.index_url,
            "github.repository": run.repo.full_name,
            "github.event.repository.default_branch": "main",
            "github.token": "dummy",
        }
        self.runs += 1
        runner = Runner(self.folder / str(self.runs), run, context, index_url=self.devpi.index_url)
        runner.set(job["env"] | {"VENV_BIN": "bin"})
        # gh speaks plain HTTP only to github.localhost. The proxy is the server above, so that
        # nothing leaves this machine. A password stands in for trusted publishing.
        runner.environ |= {
            "PATH": f"{TOOLS}:{runner.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "HOME": str(runner.temp),
            "HTTP_PROXY": self.proxy,
            "HTTPS_PROXY": self.proxy,
            "NO_PROXY": "127.0.0.1",
            "GH_HOST": "github.localhost",
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "DO_NOT_TRACK": "1",
            "TWINE_REPOSITORY_URL": self.devpi.upload_url,
            "TWINE_USERNAME": "root",
            "TWINE_PASSWORD": self.devpi.token,
        }
        for step in job["steps"]:
            if hook := (before or {}).get(step.get("name")):
                await hook()
            conclusions = await runner.steps([step])
            self.log = runner.log
            if "failure" in conclusions.values():
                return step["name"]
        return None


@asynccontextmanager
async def open_outlets(folder):
    for name in ("gh", "twine"):
        _tool(name)
    releases, app = Releases(), web.Application()
    app.router.add_route("*", "/{path:.*}", releases.answer)
    async with devpi_server(folder / "devpi") as devpi, TestServer(app, host="127.0.0.1") as server:
        yield Outlets(folder, devpi, releases, f"http://127.0.0.1:{server.port}")
