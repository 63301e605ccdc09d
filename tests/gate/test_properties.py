"""No mix of jobs, attempts and orders ships a target that did not pass."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bot.gate.judge import judge
from bot.policy.job_names import read_name
from bot.tracking.progress import news
from tests.support.runs import STEPS, build, facts, gpu, manifest, terms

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
