"""Known-good records of any size, without the runs behind them."""

from datetime import UTC, datetime, timedelta

from bot.index.pins import contents_of
from bot.known_good import indexes
from bot.known_good.model import Entry, OfferedFile
from bot.known_good.selection import select
from bot.known_good.site import Site
from bot.policy.load import load_policy
from bot.sandbox.wheels import build_wheels
from bot.wheels.contents import WheelSet
from bot.wheels.environment import Environment
from bot.wheels.metadata import read_wheel

CELLS = 26
START = datetime(2026, 1, 1, tzinfo=UTC)
VERSION = "2.14.0+gpu1.0a20260000"


def site_with(root, families):
    names = [f"gfx{2000 + number}" for number in range(families)]
    policy = f"""
version = 1

[workflows.linux]
file = "build.yml"
platform = "linux"
packages = ["torch", "torchaudio"]
owns = ["amd-torch-device-*"]
device_extra = "device-{{device}}"

[channels.nightly]
observe = ["schedule"]
workflows = ["linux"]
python = ["3.12"]
refs = ["nightly"]
staging = "{root.as_uri()}/staging/"
release = "{root.as_uri()}/release/"
known_good = "{root.as_uri()}/good/{{family}}/"
"""
    policy += "".join(
        f'[families.{name}]\ndevices = ["{name}"]\nrunners.linux = "gpu"\n' for name in names
    )
    return Site(load_policy(policy), "nightly")


def one_build(site, dist):
    """For each family, the entry of one build of real wheels."""
    families, wheels = list(site.devices), []
    dist.mkdir(parents=True)
    made = {"version": VERSION, "devices": families, "packages": ["torch", "torchaudio"]}
    build_wheels(dist, platform="linux", python="3.12", **made)
    for path in sorted(dist.iterdir()):
        with path.open("rb") as opened:
            wheels.append(read_wheel(path.name, opened))
    build = WheelSet("", families, Environment.of("linux", "3.12", wheels), wheels)
    rules, at = contents_of(site.policy, site.policy.workflows["linux"]), START

    def file(wheel):
        staged = {"name": wheel.name, "size": 1, "sha256": "0" * 64, "etag": "e"}
        needs = {"extras": build.extras(wheel), "requires": build.requires(wheel)}
        return OfferedFile(**staged, **needs, metadata_sha256=wheel.metadata_sha256)

    def entry(family):
        chosen, location = select(build, family, rules), f"{site.channel.staging}1/"
        return Entry(
            **{"platform": "linux", "python": "3.12", "ref": "nightly", "workflow": "linux"},
            **{"run_id": 1, "run_url": "", "run_attempt": 1, "build_id": "b"},
            **{"run_created_at": at, "built_at": at, "location": location, "url": location},
            family=family,
            files=tuple(map(file, chosen.wheels)),
            withheld=chosen.withheld,
        )

    return [entry(family) for family in families]


def history(entry, builds):
    """Nightly runs of CELLS cells, in which each build has file names of its own."""

    def copy(number):
        night, cell = divmod(number, CELLS)
        version, at = f"2.{cell}.0+gpu1.0a{20260000 + night}", entry.built_at + timedelta(night)
        files = tuple(f.replace(name=f.name.replace(VERSION, version)) for f in entry.files)
        when = {"run_id": night + 1, "run_created_at": at, "built_at": at}
        return entry.replace(**when, ref=f"release/2.{cell}", files=files)

    return [copy(number) for number in range(builds)]


def record_bytes(root, families):
    """The size of all records after one build that passed on every family."""
    site = site_with(root, families)
    indexes.add(site, one_build(site, root / "dist"))
    return sum(path.stat().st_size for path in root.rglob(indexes.RECORD))
