"""The small policy with legs, and valid runs of it."""

from bot.policy.legs import leg_of
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import STEPS, build, job, terms

PLAIN = 'test_job = "Test | {family} | {runner} / Test PyTorch | {family}"'


def with_legs(pattern, matrix, policy=POLICY):
    policy = changed(PLAIN, f'test_job = "{pattern}"', policy)
    return adding("workflows.linux", f"test_matrix = {matrix}", policy) if matrix else policy


SHARDS = with_legs("Full | {family} / default (shard {shard}/6)", "{ shard = [1, 2, 3, 4, 5, 6] }")
SUITES = with_legs(
    "{family}-{config} ({shard})",
    '[{ config = ["default"], shard = [1, 2] }, '
    '{ config = ["multi-gpu", "slow tests"], shard = [1], families = ["gfx94X"] }]',
)
PYTHONS = with_legs("Test {family} on {test_python}", '{ test_python = ["3.12", "3.13", "3.14t"] }')


def leg(**axes):
    return leg_of({key: str(value) for key, value in axes.items()})


def leg_job(policy, family, key, conclusion="success", **fields):
    held = terms(policy)
    name = held.job_name(held.cell("3.12", "release/2.14"), family, key)
    return job(name, conclusion, **{"start": 20, "steps": STEPS} | fields)


def all_legs(policy, ends=None):
    """The build, and every leg. `ends` gives a (family, leg) its conclusion, or None for no job."""
    ends, held = ends or {}, terms(policy)
    keys = [(family, key) for family in ("gfx94X", "gfx1151") for key in held.legs(family)]
    ran = ((key, ends.get(key, "success")) for key in keys)
    return [build(), *(leg_job(policy, *key, end) for key, end in ran if end)]
