"""No mix of jobs, attempts and orders ships a target that did not pass."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.builds.tracking.progress import news
from bot.gate.judge import judge
from bot.gate.names import read_name
from tests.support.legs import leg, leg_job, with_legs
from tests.support.policies import adding
from tests.support.runs import (
    STEPS,
    at,
    build,
    evidence,
    facts,
    gpu,
    installed,
    junit,
    manifest,
    terms,
)

ENDS = st.sampled_from(["success"] * 9 + ["failure", "cancelled", "skipped", "in_progress"])
FAMILIES = ("gfx94X", "gfx1151", "gfx906")


@st.composite
def histories(draw):
    """A run of up to three attempts, and whether it truly deserves to ship."""
    jobs, artifacts = [], []
    latest, builds, built, good = {}, 0, False, {}
    for attempt in range(1, draw(st.integers(1, 3)) + 1):
        now, ran = attempt * 100, {}
        if attempt == 1 or draw(st.booleans()):
            ran["build"] = build(draw(ENDS), attempt=attempt, start=now)
            builds, staged = builds + 1, draw(st.integers(0, 9)) > 0
            built = ran["build"].succeeded and staged
            artifacts += [manifest(now + 5, commit=f"{builds:040x}")] if staged else []
        for family in FAMILIES:
            if draw(st.integers(0, 9)) < (2 if family == "gfx906" else 8):
                hollow = draw(st.integers(0, 9)) == 9
                steps = dict.fromkeys(STEPS, "skipped") if hollow else STEPS
                ran[family] = gpu(family, draw(ENDS), attempt=attempt, start=now + 20, steps=steps)
                if ran[family].conclusion != "skipped" or family in good:
                    good[family] = builds if ran[family].succeeded and not hollow else None
        if draw(st.booleans()):
            kept = (job for name, job in latest.items() if name not in ran)
            jobs += [job.replace(id=job.id + attempt * 10**9, run_attempt=attempt) for job in kept]
        jobs += ran.values()
        latest |= ran
    needed = {"gfx94X", "gfx1151", *good}
    return jobs, artifacts, builds, built and all(good.get(each) == builds for each in needed)


@settings(max_examples=400)
@given(histories(), st.booleans(), st.randoms(use_true_random=False))
def test_a_cell_ships_exactly_when_every_target_passed_its_latest_build(history, finished, random):
    jobs, artifacts, builds, deserves = history
    random.shuffle(jobs)
    random.shuffle(artifacts)

    result = judge(terms(), facts(jobs, artifacts, finished=finished))

    assert bool(result.shipments) == deserves
    if deserves:
        assert [each.commit for each in result.cells[0].manifests] == [f"{builds:040x}"]


LEGS = [(family, leg(shard=n)) for family in ("gfx94X", "gfx1151") for n in (1, 2)]
UNNAMED = ("gfx94X", leg(shard=3))
SHARDED = with_legs("Test {family} {shard}", "{ shard = [1, 2] }")
FLAWS = {
    "failed tests": {"reports": (junit(failed=2),)},
    "no tests": {"reports": (junit(skipped=10),)},
    "other bytes": {"installed": (installed(sha256="b" * 64),)},
    "other Python": {"interpreters": ("3.11",)},
}
PROOFS = st.sampled_from(["good"] * 12 + ["twice", None, None, *FLAWS])
LAGS = st.sampled_from([None] * 14 + ["steps", "status"])
TRIES = st.tuples(st.sampled_from(["success"] * 12 + ["failure", "cancelled"]), PROOFS, LAGS)


def played(family, key, attempt, end, proof, lag):
    """One try of a leg, as GitHub shows it."""
    start, steps = attempt * 100, dict.fromkeys(STEPS, None if lag == "steps" else "success")
    shown = "in_progress" if lag == "status" else end
    job = leg_job(SHARDED, family, key, shown, attempt=attempt, start=start, steps=steps)
    content = {"axes": dict(key), "run_attempt": attempt, **FLAWS.get(proof, {})}
    copies = {None: 0, "twice": 2}.get(proof, 1)
    return job, [evidence(family, start + 5, **content) for _ in range(copies)]


def oracle(last_tries, required, settled):
    """The verdict that the rules ask for, from what truly happened in each leg's last try."""
    states = {"blocked" for each in LEGS if each not in last_tries}
    for each, (attempt, (end, proof, lag)) in last_tries.items():
        if lag:
            # Steps stay open for good after a while. A job that never ended has no time to go by.
            recent = not settled and (attempt == 2 or lag == "status")
            states.add("pending" if recent else "blocked")
        elif end != "success" or proof in FLAWS or (required and each in LEGS and not proof):
            states.add("blocked")
    return "blocked" if "blocked" in states else "pending" if states else "passed"


@settings(max_examples=300)
@given(st.data(), st.booleans(), st.booleans(), st.randoms(use_true_random=False))
def test_legs_evidence_and_lag_give_the_verdict_that_the_rules_do(data, required, settled, random):
    jobs, artifacts, last_tries = [build()], [manifest()], {}
    for attempt in (1, 2):
        for each in [*LEGS, UNNAMED]:
            usual = attempt == 1 and each in LEGS
            if data.draw(st.integers(0, 19)) < (19 if usual else 6):
                last_tries[each] = attempt, data.draw(TRIES)
                job, uploads = played(*each, attempt, *last_tries[each][1])
                jobs, artifacts = [*jobs, job], artifacts + uploads
    random.shuffle(jobs)
    random.shuffle(artifacts)
    policy = adding("workflows.linux", f"require_evidence = {str(required).lower()}", SHARDED)
    times = {"ended_at": at(210), "read_at": at(221 if settled else 212)}

    result = judge(terms(policy), facts(jobs, artifacts, attempt=2, **times))

    assert result.state == oracle(last_tries, required, settled)
    assert bool(result.shipments) == (result.state == "passed")


@given(st.lists(st.sampled_from(["queued", "in_progress", "failure"]), min_size=1))
def test_events_in_any_order_show_the_furthest_state(states):
    told = [gpu("gfx94X", state, id=1) for state in states]
    furthest = max(states, key=["queued", "in_progress", "failure"].index)

    assert news([], told) == [gpu("gfx94X", furthest, id=1)]
    assert news(news([], told), told) == []


@given(st.text("abc/-.1", min_size=1, max_size=150), st.text("ab |", min_size=1, max_size=150))
def test_a_cut_name_is_never_read_as_another_value(ref, runner):
    name = f"Test {ref} on {runner} for gfx94X"
    name = name if len(name) <= 100 else name[:97] + "..."

    reading = read_name("Test {ref} on {runner} for {family}", name)

    for key, value in {"ref": ref, "family": "gfx94X"}.items():
        assert reading.whole.get(key, value) == value
        assert value.startswith(reading.starts.get(key, ""))
