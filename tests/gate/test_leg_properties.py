"""A green run with up to two faults, against what the rules say of each fault alone."""

from dataclasses import dataclass
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.gate.judge import judge
from bot.wheels.manifest import StagedFile
from tests.support.legs import leg, leg_job, with_legs
from tests.support.policies import adding, changed
from tests.support.runs import (
    STEPS,
    at,
    build,
    evidence,
    facts,
    installed,
    junit,
    manifest,
    outcomes,
    terms,
)

DEVICES = {"gfx94X": "gfx942", "gfx1151": "gfx1151", "gfx906": "gfx906"}
BYPASSED = "gfx906"
SHARDED = changed(
    'runners = { linux = "" }',
    'runners.linux = "rare"',
    with_legs("Test {family} {shard}", "{ shard = [1, 2] }"),
)
LIMITS = 'must_install = ["torchaudio"]\nmin_tests = 15\nmax_skipped = 0.5'


def wheel(project):
    return f"{project.replace('-', '_')}-2.14.0-cp312-cp312-linux_x86_64.whl"


PROJECTS = ["torch", "torchaudio", *(f"amd-torch-device-{each}" for each in DEVICES.values())]
FILES = tuple(StagedFile(name=wheel(p), size=1, sha256="a" * 64, etag="e") for p in PROJECTS)


def having(*projects, **changes):
    return tuple(installed(project=each, filename=wheel(each), **changes) for each in projects)


@dataclass(frozen=True)
class Fault:
    """What befalls a leg, and that leg's outcome by the rules: without limits, and with them."""

    name: str
    plain: str
    limited: str


FAULTS = [
    *(
        Fault(name, "failed", "failed")
        for name in ("red", "failed tests", "no tests", "other bytes")
    ),
    *(Fault(name, "failed", "failed") for name in ("other Python", "no device", "skipped step")),
    *(Fault(name, "pending", "pending") for name in ("steps lag", "status lag")),
    *(Fault(name, "passed", "failed") for name in ("few tests", "many skips")),
    Fault("no evidence", "failed", "failed"),
    Fault("no torchaudio", "passed", "failed"),
    Fault("uploaded twice", "passed", "passed"),
    Fault("no runner", "failed", "failed"),
    Fault("no job", "missing", "missing"),
]
OF_WHOLE_TARGET = ("few tests", "many skips", "no torchaudio")
HITS = st.tuples(st.sampled_from(list(DEVICES)), st.sampled_from([1, 2]), st.sampled_from(FAULTS))


def played(family, shard, fault, attempt):
    """One try of a leg, as GitHub shows it."""
    device = f"amd-torch-device-{DEVICES[family]}"
    end = {"red": "failure", "no runner": "cancelled", "status lag": "in_progress"}
    steps = {
        "steps lag": dict.fromkeys(STEPS),
        "skipped step": dict.fromkeys(STEPS, "skipped"),
        "no runner": {},
    }
    content = {"installed": having("torch", "torchaudio", device)} | {
        "failed tests": {"reports": (junit(failed=2),)},
        "no tests": {"reports": (junit(skipped=10),)},
        "few tests": {"reports": (junit(tests=1),)},
        "many skips": {"reports": (junit(tests=500, skipped=400),)},
        "other bytes": {"installed": having("torch", device, sha256="b" * 64)},
        "other Python": {"interpreters": ("3.11",)},
        "no device": {"installed": having("torch", "torchaudio")},
        "no torchaudio": {"installed": having("torch", device)},
    }.get(fault, {})
    key, start = leg(shard=shard), attempt * 100
    fields = {"attempt": attempt, "start": start, "steps": steps.get(fault, STEPS)}
    job = leg_job(SHARDED, family, key, end.get(fault, "success"), **fields)
    copies = {"no evidence": 0, "no runner": 0, "no job": 0, "uploaded twice": 2}.get(fault, 1)
    proof = evidence(family, axes=dict(key), run_attempt=attempt, **content)
    return [] if fault == "no job" else [job], [proof] * copies


def oracle(family, fault, limited, settled):
    """The outcome of a target with one fault."""
    if family == BYPASSED and fault.name in ("no job", "no runner"):
        return "bypassed"
    outcome = fault.limited if limited else fault.plain
    return "failed" if outcome == "pending" and settled else outcome


@settings(max_examples=200)
@given(
    st.lists(HITS, max_size=2, unique_by=lambda hit: hit[0]),
    st.tuples(st.booleans(), st.booleans(), st.booleans(), st.sampled_from([False] * 9 + [True])),
    st.randoms(use_true_random=False),
)
def test_legs_evidence_and_lag_give_the_outcomes_that_the_rules_do(hits, switches, random):
    limited, settled, retried, stray = switches
    jobs, artifacts, attempt = [build()], [manifest(files=FILES)], 1 + retried
    expected, faults = dict.fromkeys(DEVICES, "passed"), {}
    for family, shard, fault in hits:
        shards = (1, 2) if fault.name in OF_WHOLE_TARGET else (shard,)
        faults |= {(family, each): fault.name for each in shards}
        expected[family] = oracle(family, fault, limited, settled)
    for key in product(DEVICES, (1, 2)):
        tries = [played(*key, faults.get(key), attempt)]
        if retried and faults.get(key) not in ("no job", "no runner"):
            tries.append(played(*key, random.choice([None, "red"]), 1))
        jobs += [job for found, _ in tries for job in found]
        artifacts += [each for _, uploads in tries for each in uploads]
    artifacts += [evidence("gfx115X")] * stray
    random.shuffle(jobs)
    random.shuffle(artifacts)
    policy = adding("workflows.linux", LIMITS, SHARDED) if limited else SHARDED
    ended = attempt * 100 + 10
    times = {"ended_at": at(ended), "read_at": at(ended + (11 if settled else 2))}

    result = judge(terms(policy), facts(jobs, artifacts, attempt=attempt, **times))

    assert outcomes(result) == expected
    ships = not stray and set(expected.values()) <= {"passed", "bypassed"}
    assert bool(result.shipments) == ships
