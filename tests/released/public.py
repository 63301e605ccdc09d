"""The names that users' programs rely on: flags, policy keys, routes and JSON fields."""

import json
import re

from tests.released.calls import call, call_beside, fetch
from tests.released.saved import SECOND
from tests.support.pulls import open_issue

ROUTES = [
    "/",
    "/install",
    "/healthz",
    "/metrics",
    "/status.json",
    "/sign-in",
    "/r/acme/wheels/channels/nightly",
    "/r/acme/wheels/channels/nightly/families/gfx950",
    "/r/acme/wheels/runs/{blocked}",
    "/r/acme/wheels/receipts/{receipt}",
]
NIGHTLY = "--policy {root}/policy.toml --channel nightly"
JSON_COMMANDS = [
    f"plan {NIGHTLY} --ref release/2.14",
    f"verdict {{url}} {NIGHTLY} --workflow linux --ref release/2.11 --python 3.12",
    f"replay {{root}}/history.csv {NIGHTLY}",
    "doctor --checkout {root}/checkout --policy {root}/policy.toml",
    "history --channel nightly",
    "why {wheel}",
    "audit --channel nightly",
    "parked",
    "build --channel nightly --ref release/2.11",
]


async def read_public(world):
    """By command, route or file, its names. The world's server is yet to be started."""
    schema = json.loads(call("schema").out)
    return _flags() | {"policy": sorted(set(_keys(schema, schema)))} | await _answers(world)


def _flags():
    commands = re.findall(r"(?m)^  ([a-z]+)  ", call("--help").out.partition("Commands:")[2])
    helps = {f"{name} --help": call(f"{name} --help").out for name in commands}
    return {line: re.findall(r"(?m)^  (--[\w-]+)", text) for line, text in helps.items()}


def _keys(schema, node, path=""):
    """Paths such as `channels.*.retry.per_day`."""
    if "$ref" in node:
        node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    for name, child in node.get("properties", {}).items():
        yield path + name
        yield from _keys(schema, child, f"{path}{name}.")
    if isinstance(values := node.get("additionalProperties"), dict):
        yield from _keys(schema, values, f"{path}*.")
    for form in filter(None, (*node.get("anyOf", ()), *node.get("oneOf", ()), node.get("items"))):
        yield from _keys(schema, form, path)


def _fields(value, path=""):
    """Paths such as `runs.cells.python`. The items of a list count as one."""
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, path)
    elif isinstance(value, dict):
        for name, child in value.items():
            yield path + name
            yield from _fields(child, f"{path}{name}.")


async def _answers(world):
    names = await _play(world)
    pages = {path: await fetch(world, path.format(**names)) for path in ROUTES}
    pages["/webhook"] = await fetch(world, "/webhook", "POST")
    documents = {path: json.loads(pages[path].text) for path in ("/healthz", "/status.json")}
    channels = documents["/status.json"]["repositories"]["acme/wheels"].pop("channels")
    documents["a channel of /status.json"] = list(channels.values())
    await world.rig.stop()
    (world.stores / "nightly/torch/index.html").write_text("")  # So that audit has a finding.
    for line in JSON_COMMANDS:
        token = world.github.user_token()
        result = await call_beside(world, f"{line.format(**names)} --json", GITHUB_TOKEN=token)
        assert result.out, result.err
        documents[f"{line.split()[0]} --json"] = result.json
    found = {name: sorted(set(_fields(document))) for name, document in documents.items()}
    return found | {"routes": [f"{path} {page.status}" for path, page in pages.items()]}


async def _play(world):
    """Release one run, block another and hold a third. Returns the values of the placeholders."""
    policy = world.localise(SECOND.read_text("policy.toml"))
    await world.start(policy)
    await (await world.new_ref("release/2.10")).finish()
    blocked = await world.new_ref("release/2.11")
    await blocked.finish(failing=["gfx950"])
    await open_issue(world).say("/wheelgate hold preview Not yet", "acme")
    await (await world.new_ref("preview/2.20")).finish()
    history = await call_beside(world, "history --channel nightly --csv")
    (world.root / "history.csv").write_text(history.out)
    (world.root / "policy.toml").write_text(policy)
    (world.root / "checkout").mkdir()
    return {
        "root": world.root,
        "blocked": blocked.run.id,
        "url": blocked.run.html_url,
        "receipt": world.receipts()[0].id,
        "wheel": world.released()[-1],
    }
