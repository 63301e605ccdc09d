"""Any choice of TheRock's families keeps exactly the wheels that those families install."""

import random

from bot.gate.terms import Terms
from bot.index.pins import contents_of
from bot.policy.load import load_policy
from bot.releases.onward.families import with_families
from bot.sandbox.wheels import build_wheels
from bot.wheels.contents import WheelSet, needs
from bot.wheels.environment import Environment
from bot.wheels.metadata import read_wheel
from bot.wheels.receipt import ReleasedFile, TargetRecord
from bot.wheels.set_faults import set_problems
from tests.support.releases import NEW, blank_receipt

STABLE = '\n[channels.stable]\nfrom = "nightly"\nrelease = "s3://example-wheels/stable/"\n'


def test_narrowing_a_release_to_some_families_equals_a_build_of_only_those(shared, tmp_path):
    policy = load_policy((shared / "policy/therock.toml").read_text() + STABLE)
    terms = Terms(policy, policy.channels["stable"], policy.workflows["linux"])
    contents, families = contents_of(policy, terms.workflow), list(policy.families)

    def built(names):
        devices = [device for name in names for device in policy.families[name].devices]
        cell = {"platform": "linux", "python": "3.12", "packages": terms.workflow.packages}
        return build_wheels(tmp_path / "-".join(names)[:200], version=NEW, devices=devices, **cell)

    wheels = []
    for path in built(families):
        with path.open("rb") as file:
            wheels.append(read_wheel(path.name, file))
    environment = Environment.of("linux", "3.12", wheels)
    whole = WheelSet("all", families, environment, wheels)
    blank = {"url": "", "size": 0, "sha256": ""}
    cell = blank_receipt("1-0", 1).cells[0]
    cell = cell.replace(
        targets=tuple(TargetRecord(family=name, outcome="passed") for name in families),
        files=tuple(
            ReleasedFile(name=x.name, requires=whole.requires(x), extras=whole.extras(x), **blank)
            for x in wheels
        ),
    )

    dice = random.Random(1)
    for _ in range(10):
        wider = dice.sample(families, dice.randint(1, len(families) - 1))
        own = dice.sample(wider, dice.randint(1, len(wider)))
        narrowed = with_families(with_families(cell, wider, terms), own, terms)

        names = {file.name for file in narrowed.files}
        assert names == {path.name for path in built(own)}
        kept = [wheel for wheel in wheels if wheel.name in names]
        part = WheelSet("part", own, environment, kept, narrowed.without_extras)
        assert (needs(part, kept, contents), list(set_problems(part, contents))) == ([], [])
