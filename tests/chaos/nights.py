"""The runners' side of the chaos test, and what must be true of it all along and at the end."""

import asyncio
import random
import re
from collections import Counter
from urllib.parse import quote

from bot.errors import Refused
from bot.index import records
from bot.index.audit import audit
from bot.index.pages import Pages
from bot.sandbox.clients import installed_versions, pip_install
from bot.sandbox.pipeline import Pipeline
from bot.store.urls import open_store
from bot.wheels.metadata import project_of
from tests.support.policies import POLICY

PYTHONS = ("3.10", "3.11", "3.12", "3.13")
DEVICES = {"amd-torch-device-gfx1151", "amd-torch-device-gfx115x"}
_CHANNEL = """
[channels.{name}]
on = ["ref"]
workflows = ["linux"]
python = ["{python}"]
sources = ["stable"]
staging = "{bucket.store}staging/"
release = "{bucket.store}{name}/"
release_url = "{bucket.url}{name}/"
"""


def channel_of(python):
    return f"py{python.replace('.', '')}"


class Nights:
    """Each ref is a cell for each Python, in a channel of its own. A fifth of the cells fail."""

    def __init__(self, rig, bucket, http, seed):
        self.rig, self.bucket, self._http, self._seed = rig, bucket, http, seed
        self.refs, self.cells, self.tasks = [], [], []
        self.violations = []
        self.installs = 0
        self.doomed, self.yanked = set(), set()
        """The ids of the runs that are to be yanked, and of those that have been."""
        self._writes, self._seen = Counter(), set()
        channels = [_CHANNEL.format(name=channel_of(p), python=p, bucket=bucket) for p in PYTHONS]
        rig.configure(store=bucket.store)
        rig.push_policy(POLICY.partition("[channels.")[0] + "".join(channels))
        rig.github.on_run = lambda run: self.tasks.append(asyncio.create_task(self._play(run)))

    def push(self):
        self.refs.append(f"release/2.{11 + len(self.refs)}")
        self.rig.github.repositories["acme/pytorch"].push(self.refs[-1])

    def is_green(self, cell):
        return random.Random(f"{self._seed} {cell.ref} {cell.python}").random() >= 0.2

    async def _play(self, run):
        python, ref = run.inputs["python"], run.inputs["torch_ref"]
        dice = random.Random(f"{self._seed} {python} {ref}")
        terms = self.rig.terms(channel_of(python), "linux")
        cell = next((cell for cell in self.cells if cell.run is run), None)
        if cell is None:
            families = run.inputs["families"].split(";")
            self.cells.append(cell := Pipeline(run, terms, self.rig.clock, python, ref, families))
        failing = [] if self.is_green(cell) else [dice.choice(cell.tested)]
        for families in ([], *([family] for family in cell.tested)):
            await asyncio.sleep(dice.uniform(0, 0.5))
            cell.play(failing, only=families)
        run.finish()

    async def on_write(self, path, body):
        """Whenever a page offers torch, all of that build must be there to be fetched."""
        self._writes[path] += 1
        if not path.endswith(("/torch/index.html", "/torch/")):
            return
        for cell in list(self.cells):
            names = [file.name for file in cell.manifest.files] if cell.manifest else []
            offered = any(project_of(n) == "torch" and quote(n).encode() in body for n in names)
            if offered and cell.run.id not in self._seen:
                self._seen.add(cell.run.id)
                await self._expect_whole(cell, names)

    async def _expect_whole(self, cell, names):
        for name in names:
            folder = f"{cell.terms.channel.release_url}{project_of(name)}/"
            if not (self._has(name) and self._has(f"{name}.metadata")):
                self.violations.append(f"torch was offered before {name} was there")
            if project_of(name).startswith("amd-"):
                async with self._http.get(folder) as page:
                    if quote(name) not in await page.text():
                        self.violations.append(f"torch was offered before {name} was listed")

    def _has(self, name):
        return any(path.endswith(f"/{name}") for path in self._writes)

    def has_release(self, channel):
        runs = (re.search(f"/{channel}/_wheelgate/receipts/(\\d+)-", path) for path in self._writes)
        return any(found and int(found[1]) not in self.doomed for found in runs)

    @property
    def writes(self):
        return self._writes.total()

    @property
    def offers(self):
        return len(self._seen)

    async def install(self, dice):
        """Real pip, unpinned. Once it has been offered torch, it must get a whole green build."""
        # pip asks for `torch/`, which is written after `torch/index.html`.
        pages = {python: f"/{self.bucket.name}/{channel_of(python)}/torch/" for python in PYTHONS}
        offered = [python for python, page in pages.items() if self._writes[page]]
        if not offered:
            return
        python = dice.choice(offered)
        yanked = {cell.version for cell in self.cells if cell.run.id in self.yanked}
        index = f"{self.bucket.url}{channel_of(python)}/"
        try:
            report = await asyncio.to_thread(
                pip_install, index, ["torch[device-gfx1151]"], platform="linux", python=python
            )
        except Refused as error:
            self.violations.append(str(error))
            return
        self.installs += 1
        versions = installed_versions(report)
        green = {cell.version for cell in self.cells if self.is_green(cell)}
        if versions != dict.fromkeys({"torch", *DEVICES}, versions["torch"]):
            self.violations.append(f"pip got a partial build: {versions}")
        if versions["torch"] not in green:
            self.violations.append(f"pip got a build that did not pass: {versions}")
        if versions["torch"] in yanked:
            self.violations.append(f"pip got a yanked build: {versions}")

    def unfinished(self):
        """The cells whose run, check or release is yet to come."""
        found = {(cell.ref, cell.python): cell for cell in self.cells}
        wanted = [(ref, python) for ref in self.refs for python in PYTHONS]
        return [key for key in wanted if key not in found or not self._is_shown(found[key])]

    def _is_shown(self, cell):
        checks = [each for each in self.rig.repo.checks if each.details_url == cell.run.html_url]
        if not checks or cell.run.status != "completed":
            return False
        if cell.run.id in self.doomed:
            return bool(checks[-1].conclusion) and "Yanked by" in checks[-1].output["summary"]
        if self.is_green(cell):
            return checks[-1].conclusion == "success" and "released" in checks[-1].output["title"]
        return checks[-1].conclusion == "failure"

    def final_violations(self):
        yield from self.violations
        yield from (f"{key} did not reach its end" for key in self.unfinished())
        for key, runs in Counter((cell.ref, cell.python) for cell in self.cells).items():
            if runs > 1:
                yield f"{key} was dispatched {runs} times"
        green = [cell for cell in self.cells if self.is_green(cell) and cell.manifest]
        if self._seen - self.doomed != {cell.run.id for cell in green} - self.doomed:
            yield "the builds that pages offered are not the green ones"
        wheels = Counter({p: n for p, n in self._writes.items() if p.endswith(".whl")})
        written = Counter(path.rpartition("/")[2] for path in wheels.elements())
        expected = Counter(file.name for cell in green for file in cell.manifest.files)
        yield from (f"{name} was released wrongly or twice" for name in written - expected)
        kept = [cell for cell in green if cell.run.id not in self.doomed]
        expected = Counter(file.name for cell in kept for file in cell.manifest.files)
        yield from (f"{name} was not released" for name in expected - written)
        yield from (f"{c} is still pending" for c in self.rig.repo.checks if not c.conclusion)
        receipts = Counter()
        for channel in self.rig.policy.channels.values():
            receipts.update(each.run_id for each in records.receipts(channel.destination))
            yield from (each.message for each in audit(channel.destination, deep=True))
            yield from self._wrong_marks(channel.destination)
        if receipts - Counter(self.doomed) != Counter(cell.run.id for cell in kept):
            yield f"the receipts are not one for each green run: {receipts}"

    def _wrong_marks(self, destination):
        yanked = {cell.version for cell in self.cells if cell.run.id in self.doomed}
        for link in Pages(open_store(destination.home)).links("torch/"):
            if (link.yanked is not None) != (str(link.version) in yanked):
                yield f"{link.name} has the wrong yank mark: {link.yanked}"
