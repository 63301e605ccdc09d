"""Calls of every command in the world that `server.play` leaves, and what they write."""

import json
import shutil

from bot.sandbox.wheels import build_wheels
from tests.released import saved
from tests.released.calls import call_beside
from tests.released.surface.shapes import shape

CELL = "--platform linux --python 3.12 --ref main"
STAGE = f"stage dist --to {{staging}} {CELL} --families gfx94X --commit c0ffee0"
EVIDENCE = f"evidence {CELL} --family gfx94X --install-report pip.json"
NIGHTLY = "--policy policy.toml --channel nightly"
VERDICT = f"{NIGHTLY} --workflow linux --python 3.12"

# In this order. They run in a folder that holds the files which they name.
CALLS = [
    "--help",
    "unknown",
    "schema --unknown",
    "init checkout --url {index}",
    "init checkout --url {index} --package other",
    "init --platform plan9",
    "setup --url nowhere",
    "doctor --checkout checkout",
    "doctor --checkout checkout --policy policy.toml --json",
    "doctor --policy policy.toml",
    f"plan {NIGHTLY} --ref release/2.14 --json",
    f"plan {NIGHTLY}",
    "plan --policy absent.toml --channel nightly",
    f"verdict {{runs}}/{{retried}} {VERDICT} --ref release/2.10 --json",
    f"verdict {{runs}}/{{blocked}} {VERDICT} --ref release/2.11 --json",
    f"verdict jobs.json {VERDICT} --ref release/2.11 --json",
    f"verdict queued.json {VERDICT} --ref release/2.11",
    f"verdict policy.toml {VERDICT}",
    "history --channel nightly --json",
    "history --channel nightly --csv",
    "history --channel nightly --csv --json",
    "history --channel unknown",
    f"replay history.csv {NIGHTLY} --json",
    f"replay history.csv {NIGHTLY} --targets gfx94X --json",
    f"replay jobs.json {NIGHTLY}",
    f"{STAGE} --manifest manifest.json",
    f"{STAGE} --manifest other.json --python 3.13",
    f"{EVIDENCE} --junit junit.xml --out evidence.json",
    f"{EVIDENCE} --junit absent.xml --out other.json",
    f"{EVIDENCE} --junit pip.json --out other.json",
    "build --channel nightly --ref release/2.11 --json",
    "build --channel nightly --ref release/2.11 --again --json",
    "build --channel nightly --ref release/9.9",
    "promote {released} --wait 0",
    "promote {held} --dry-run",
    "promote {blocked}",
    "promote 1",
    "hold nightly --reason Waiting",
    "resume nightly",
    "resume unknown",
    "yank {receipt} --reason Crashes",
    "yank 1 --reason Crashes",
    "unyank {receipt}",
    "why {nightly_wheel} --json",
    "why {stable_wheel} --json",
    "why other-1.0-py3-none-any.whl",
    "audit",
    "parked --json",
    "parked unknown",
    "parked --retry",
]
JUNIT = '<testsuite><testcase name="a"/><testcase name="b"><failure message="No."/></testcase>'


class CommandLine:
    def __init__(self, world, names):
        self.world = world
        self.statuses, self.fields = {}, {}
        self.names = names | {
            "runs": f"{world.repo.html_url}/actions/runs",
            "index": world.index_url,
            "staging": f"{world.stores.as_uri()}/staging/",
            "nightly_wheel": self._wheel("nightly").name,
            "stable_wheel": self._wheel("stable").name,
        }
        self.environ = {
            "GITHUB_TOKEN": world.github.user_token(),
            "GITHUB_REPOSITORY": "acme/wheels",
            "GITHUB_RUN_ID": "4711",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_OUTPUT": "output",
        }

    def _wheel(self, channel):
        return next((self.world.stores / channel).rglob("torch-*.whl"))

    async def call(self, line, name=None):
        result = await call_beside(self.world, line.format(**self.names), **self.environ)
        self.statuses[name or line] = result.status
        if "--json" in line and result.out:
            self.fields.setdefault(f"{line.split()[0]} --json", []).append(result.json)
        return result

    async def call_all(self, folder):
        """`folder` is the working directory."""
        self._write_inputs(folder)
        for line in CALLS:
            result = await self.call(line)
            if line == "history --channel nightly --csv":
                (folder / "history.csv").write_text(result.out)
        records = self.world.stores.glob("*/_wheelgate")
        files = {
            "manifest": [folder / "manifest.json"],
            "evidence": [folder / "evidence.json"],
            "receipt": [path for each in records for path in each.glob("receipts/*.json")],
            "yank log": [self.world.stores / "stable/_wheelgate/yanks.json"],
        }
        for name, paths in files.items():
            self.fields[name] = [json.loads(path.read_text()) for path in paths]
        self.outputs = dict(
            line.split("=", 1) for line in (folder / "output").read_text().splitlines()
        )
        self.audit_codes = await self._audit_damage()

    @property
    def shapes(self):
        return {name: shape(*documents) for name, documents in self.fields.items()}

    def _write_inputs(self, folder):
        (folder / "checkout").mkdir()
        (folder / "policy.toml").write_text(self.world.localise(saved.read_text("policy.toml")))
        queued = {"id": 1, "name": "Build", "status": "queued"}
        (folder / "queued.json").write_text(json.dumps({"jobs": [queued]}))
        (folder / "jobs.json").write_text(json.dumps({"total_count": 2, "jobs": [queued]}))
        (folder / "junit.xml").write_text(f"{JUNIT}</testsuite>")
        wheels = {"version": "2.14.0", "devices": ["gfx942"], "packages": ["torch"]}
        *_, wheel = build_wheels(folder / "dist", platform="linux", python="3.12", **wheels)
        installed = {
            "metadata": {"name": "torch", "version": "2.14.0"},
            "download_info": {
                "url": wheel.as_uri(),
                "archive_info": {"hashes": {"sha256": "0" * 64}},
            },
        }
        (folder / "pip.json").write_text(json.dumps({"install": [installed]}))

    async def _audit_damage(self):
        """By damage to the nightly store, the codes of what `audit` finds."""
        store, wheel = self.world.stores / "nightly", self._wheel("nightly")
        page, [receipt] = wheel.with_name("index.html"), store.glob("_wheelgate/receipts/*")
        links = page.read_text()
        damages = {
            "a wheel is gone": (wheel, None),
            "a wheel has changed": (wheel, "Other bytes."),
            "a sidecar is gone": (wheel.with_name(f"{wheel.name}.metadata"), None),
            "a page is empty": (page, ""),
            "a link has another hash": (page, links.replace("#sha256=", "#sha256=0")),
            "a link leads nowhere": (page, links + '<a href="torch-1.0-py3-none-any.whl">a</a>'),
            "a receipt is gone": (receipt, None),
            "a receipt is unreadable": (receipt, "{}"),
            "an unyanked link is marked": (
                page := self._wheel("stable").with_name("index.html"),
                page.read_text().replace("<a ", '<a data-yanked="" '),
            ),
        }
        codes = {}
        for name, (path, text) in damages.items():
            shutil.move(path, kept := self.world.root / "undamaged")
            if text is not None:
                path.write_text(text)
            found = await self.call("audit --json", f"audit --json when {name}")
            codes[name] = {each["code"]: True for each in found.json["findings"]}
            shutil.move(kept, path)
        return codes
