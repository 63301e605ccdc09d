"""A staging and a release store, and the steps that tests take with them."""

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from bot.index.checks import prepare
from bot.index.diff import WantedPage
from bot.index.pages import Pages
from bot.index.publish import publish
from bot.index.records import wheel_history
from bot.index.staging import StageReport, stage
from bot.sandbox.clients import installed_versions, pip_install
from bot.sandbox.wheels import build_wheels, make_wheel
from bot.store.urls import open_store
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from bot.wheels.pages import Link
from bot.wheels.receipt import CellRecord, Receipt
from tests.support.writes import watched

NOW = datetime(2026, 8, 21, tzinfo=UTC)
OLD, NEW = "2.13.0+rocm10.1.0a20260820", "2.14.0+rocm10.1.0a20260821"
PACKAGES = ["torch", "torchvision", "torchaudio", "triton"]
DEVICES = {"gfx94X": ["gfx942"], "gfx110X": ["gfx1100"]}
CONTENTS = Contents(["torch"], ["amd-*", *PACKAGES], "device-{device}", DEVICES)
TAG = "cp312-cp312-linux_x86_64"


def blank_receipt(receipt_id, cells):
    cell = CellRecord(
        platform="linux", python="3.12", ref="nightly", commit=None, builds=(), targets=()
    )
    return Receipt(
        id=receipt_id,
        repository="acme/wheels",
        channel="nightly",
        workflow="linux",
        run_id=4711,
        run_url="http://127.0.0.1/runs/4711",
        run_attempt=1,
        head_sha="a" * 40,
        policy_sha256="b" * 64,
        current_policy_sha256="b" * 64,
        actor="wheelgate",
        reason="Every target passed.",
        promoted_at=NOW,
        cells=(cell,) * cells,
    )


def find_receipts(destination, wheel):
    return [each.receipt for each in wheel_history(destination, wheel).publications]


class Heard(StageReport):
    def __init__(self):
        self.warnings = []

    def warn(self, message):
        self.warnings.append(message)


@dataclass
class Site:
    scratch: Path
    staging: str
    destination: Destination
    numbers: itertools.count = field(default_factory=lambda: itertools.count(1))

    @property
    def release(self):
        return open_store(self.destination.home)

    def build(self, version=NEW, *, families=("gfx110X",), **options):
        dist = self.scratch / f"dist{next(self.numbers)}"
        devices = [device for family in families for device in DEVICES[family]]
        cell = {"platform": "linux", "python": "3.12", "packages": ["torch"], "devices": devices}
        build_wheels(dist, version=version, **cell | options)
        return dist

    def stage(self, dist, **options):
        defaults = {
            "repository": "Acme/wheels",
            "run_id": next(self.numbers),
            "run_attempt": 1,
            "platform": "linux",
            "python": "3.12",
            "ref": "release/2.14",
            "families": ["gfx110X"],
        }
        options = defaults | options
        [manifest] = stage(dist, self.staging, pythons=[options.pop("python")], **options)
        return manifest

    def staged(self, version=NEW, **options):
        cell = {k: v for k, v in options.items() if k in ("platform", "python", "families")}
        return self.stage(self.build(version, **options), **cell)

    def one(self, *wheel, requires=(), extras=None, tag="py3-none-any", salt="", **options):
        """Stage a build of one wheel, by default ext 1.0."""
        dist = self.scratch / f"dist{next(self.numbers)}"
        made = {"requires": requires, "extras": extras, "tag": tag, "salt": salt}
        make_wheel(dist, *wheel or ("ext", "1.0"), **made)
        return self.stage(dist, **options)

    def prepare(self, *manifests, contents=CONTENTS):
        return prepare([[manifest] for manifest in manifests], self.destination, contents)

    def publish(self, plan, receipt_id=None, **options):
        receipt_id = receipt_id or f"4711-{next(self.numbers):08x}"
        return watched(publish)(plan, blank_receipt(receipt_id, len(plan.files)), **options)

    def promote(self, *manifests, contents=CONTENTS):
        return self.publish(self.prepare(*manifests, contents=contents))

    def add_foreign(self, project, version, **options):
        """Publish a wheel as another pipeline would: no sidecar, no hash and no receipt."""
        path = make_wheel(self.scratch / "foreign", project, version, **options)
        self.release.put(f"{project}/{path.name}", path.read_bytes())
        link = Link(path.name.replace("+", "%2B"), (("data-pipeline", "other"),))
        Pages(self.release).apply({f"{project}/": WantedPage({link.name: link})})
        return path

    def links(self, project):
        return Pages(self.release).links(f"{project}/")

    def pip(self, *requirements, index=None, **options):
        cell = {"platform": "linux", "python": "3.12"} | options
        return installed_versions(
            pip_install(index or self.release.public_url, requirements, **cell)
        )


def directory_site(path):
    destination = Destination((path / "the release").as_uri(), "flat")
    return Site(path, (path / "staging").as_uri(), destination)


def s3_site(path, staging, release):
    return Site(path, f"{staging.store}staging/", Destination(f"{release.store}whl/", "flat"))
