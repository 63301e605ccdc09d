"""The last good and the first bad build of a target, and what differs between them."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.builds.model import Build, BuildRequest, Dispatch
from bot.builds.taken_along import mark_taken_along
from bot.gate.facts import Run
from bot.gate.judge import judge
from bot.policy.cell import Cell
from bot.releases.model import LastRelease
from bot.retries.breakage import breakages, outdated, trimmed
from bot.retries.causes import Causes
from bot.retries.outcomes import RunOutcomes, run_outcomes
from bot.retries.provenance import Provenance, changes, provenance_of, unknowns
from bot.retries.report import MAX_BROKE_BYTES, BrokenTarget, broke_section, causes_section
from bot.retries.triage import History, diagnose
from tests.retries.test_triage import CELL, DAY, WHERE, report
from tests.support.policies import changed
from tests.support.reruns import LOST, PASS, REAL, STOPPED
from tests.support.runs import REF, at, build, facts, gpu, job, manifest, recorded, records, terms

SITE = "https://git.example.com"
TARGET = CELL, "gfx1151"
TERMS = terms()
SHARDED = terms(
    changed(
        '"Test | {family} | {runner} / Test PyTorch | {family}"',
        '"Test {family} {shard}"\ntest_matrix = { shard = [1, 2] }',
    )
)
A, B, C, D = (letter * 40 for letter in "abcd")


def night(end, failed="", unlisted=0, **staged):
    reports = [report("gfx1151", dict.fromkeys(failed, "Boom"), unlisted)] if failed else []
    jobs = [build(), gpu("gfx94X"), *([gpu("gfx1151", **end)] if end else [])]
    passed = (each for each in records(jobs) if each.evidence)
    return facts(jobs, [manifest(**staged), *passed, *reports])


def shards(*ends):
    jobs = [job(f"Test gfx1151 {n}", start=20, **end) for n, end in enumerate(ends, 1) if end]
    return recorded([build(), *jobs], SHARDED)


def record(number=1, **request):
    return Build.model_construct(
        **WHERE,
        created_at=at(number * DAY),
        request=BuildRequest(**{"trigger": "ref"} | request),
        run=Run.model_construct(head_sha=A),
    )


def row(number, run, held=TERMS, **request):
    [found] = run_outcomes(record(number, **request), number, judge(held, run), Causes(held, run))
    return found


def rows(*runs, held=TERMS):
    return [row(number, run, held) for number, run in enumerate(runs, 1)]


def broke(*history):
    return breakages(history[-1], history[:-1], ["linux"], SITE).get(TARGET)


def span(found):
    return found and (found.good.run_id, found.bad.run_id)


def shown(found):
    return broke_section([BrokenTarget(*TARGET, found)])


_AGAIN = [build(), gpu("gfx1151", **REAL), gpu("gfx1151", attempt=2, start=40)]
NIGHTS = {
    "good": night(PASS),
    "good on a retry": facts(_AGAIN, attempt=2),
    "bad": night(REAL),
    "bad, out of time": night({"conclusion": "timed_out"}),
    "bad, taken along": facts(mark_taken_along(_AGAIN, {2: (_AGAIN[1].name,)}), attempt=2),
    "lost": night(LOST),
    "cancelled": night(STOPPED),
    "no job": night(None),
    "not staged": night(None, families=("gfx94X",)),
    "not built": facts([build("failure")]),
    "hollow": night({"steps": {"Run smoke tests": "skipped"}}),
    "void": facts([build(), gpu("gfx1151", **REAL), build(attempt=2, start=40)], attempt=2),
}
ROWS = {name: row(1, run) for name, run in NIGHTS.items()}


def played(names):
    return [ROWS[name].replace(run_id=n, at=at(n * DAY)) for n, name in enumerate(names, 1)]


@pytest.mark.parametrize("name", NIGHTS)
def test_only_a_pass_or_a_real_failure_counts_as_a_targets_result(name):
    expected = (2, 3) if "good" in name else (1, 2) if "bad" in name else (1, 3)

    assert span(broke(*played(["good", name, "bad"]))) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(sorted(NIGHTS)), max_size=20), st.integers(0, 3))
def test_the_first_bad_build_is_remembered_after_its_history_rows_expire(names, lifetime):
    kept, expected, good, bad = (), None, None, None
    history = played(names)
    for index, (name, now) in enumerate(zip(names, history, strict=True)):
        if "good" in name:
            good, bad = now.run_id, None
        elif "bad" in name:
            bad = bad or now.run_id
        expected = (good, bad) if good and "bad" in name else None
        live = history[max(index - lifetime, 0) : index]
        known = [*(k for k in kept if k.run_id not in [each.run_id for each in live]), *live]

        assert span(broke(*known, now)) == expected
        kept = trimmed([*known, now])
        assert len(kept) <= 8


def test_a_pass_overturned_by_a_rerun_restores_the_earlier_first_bad_build():
    *history, passed = played(["good", "bad", "bad", "good"])
    kept = [each for each in trimmed([*history, passed]) if each.run_id != 4]

    assert span(broke(*kept, row(4, night(REAL)))) == (1, 2)


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ((PASS, PASS), (2, 3)),
        ((PASS, LOST), (1, 3)),
        ((PASS, None), (1, 3)),
        ((LOST, REAL), (1, 2)),
    ],
)
def test_a_target_is_good_only_if_every_leg_passed(between, expected):
    history = rows(shards(PASS, PASS), shards(*between), shards(REAL, PASS), held=SHARDED)

    assert span(broke(*history)) == expected


def test_a_leg_that_the_good_build_lacked_is_named():
    found = broke(row(1, night(PASS)), row(2, shards(PASS, REAL), SHARDED))

    assert "The last good build did not run shard=2." in shown(found)


@pytest.mark.parametrize(
    "other", [{"platform": "windows"}, {"python": "3.13"}, {"axes": (("cuda", "130"),)}]
)
def test_another_cells_pass_is_not_a_good_build(other):
    good, bad = played(["good", "bad"])
    moved = good.replace(jobs=[j.replace(cell=replace(j.cell, **other)) for j in good.jobs])

    assert list(breakages(bad, [good], ["linux", "windows"], SITE)) == [TARGET]
    assert breakages(bad, [moved], ["linux", "windows"], SITE) == {}


@pytest.mark.parametrize(
    ("first", "lists"),
    [
        (night(REAL, "ab"), [("New failures in the first", "ab", 0), ("New since then", "c", 0)]),
        (night(REAL, "a", 4), [("New failures in the first", "a", 4), ("Failing now,", "bc", 0)]),
        (night(REAL), [("Failing now, and perhaps", "bc", 0)]),
    ],
)
def test_a_test_is_called_new_only_if_the_first_bad_build_listed_all_its_failures(first, lists):
    found = broke(*rows(night(PASS), first, night(REAL, "bc")))

    for each, (title, names, more) in zip(found.tests, lists, strict=True):
        assert (each.title[: len(title)], "".join(each.names), each.more) == (title, names, more)


def test_a_last_good_run_without_recorded_inputs_is_shown_with_no_comparison():
    jobs = [{"cell": CELL, "family": None, "is_build": True}, {"cell": CELL, "family": "gfx1151"}]
    old = RunOutcomes(**WHERE, run_id=1, at=at(0), jobs=[j | {"ending": "passed"} for j in jobs])

    text = shown(broke(old, row(2, night(REAL, commit=B))))

    assert f"Last good: [run 1]({SITE}/acme/wheels/actions/runs/1)" in text
    assert "What went into run 1 was not recorded." in text
    assert "compare" not in text


KNOWN = Provenance(
    source="acme/pytorch", commit=A, scripts=C, sources={"x/Triton": A}, variables={}
)


@pytest.mark.parametrize(
    ("before", "after", "links", "unknown"),
    [
        ({}, {}, [], ""),
        ({}, {"commit": A[:9]}, [], ""),
        ({}, {"commit": B, "scripts": D}, [("acme/pytorch", A, B), ("acme/wheels", C, D)], ""),
        ({}, {"sources": {"x/triton": B}}, [("x/triton", A, B)], ""),
        ({}, {"sources": {}}, [], "Only the last good build names a commit of x/Triton."),
        ({}, {"commit": None}, [], "The ref's commit is unknown for the first bad build"),
        ({"variables": None}, {"variables": {"a": "1"}}, [], "unknown for the last good build"),
        ({}, {"source": "b/torch", "commit": B}, [None], "was acme/pytorch, then b/torch."),
        ({"source": None}, {"source": None, "commit": B}, [None], ""),
        (
            {"source": None, "commit": C},
            {"source": None, "commit": D, "scripts": D},
            [("acme/wheels", C, D)],
            "",
        ),
        (
            {"sources": {"ACME/pytorch": A}},
            {"sources": {"ACME/pytorch": B}, "commit": B},
            [("acme/pytorch", A, B)],
            "",
        ),
    ],
)
def test_each_repository_that_moved_is_linked_once(before, after, links, unknown):
    good, bad = KNOWN.replace(**before), KNOWN.replace(**after)

    urls = [each.url for each in changes(good, bad, "acme/wheels", SITE)]

    assert urls == [each and "{}/{}/compare/{}...{}".format(SITE, *each) for each in links]
    said = list(unknowns(good, bad))
    assert [unknown in each for each in said] == [True] * bool(unknown)


@pytest.mark.parametrize(
    ("staged", "inputs", "commit"),
    [
        ({"commit": B}, {"sha": C}, B),
        ({"commit": "main", "sources": {"Acme/PyTorch": D}}, {}, D),
        ({}, {"sha": C}, C),
        ({}, {"ref": REF}, None),
    ],
)
def test_the_planned_commit_counts_only_if_the_workflow_was_given_it(staged, inputs, commit):
    planned = record(source_sha=C).replace(dispatch=Dispatch(inputs=inputs))

    assert provenance_of(planned, TERMS, REF, manifest(**staged).manifest).commit == commit


def test_names_are_escaped_and_the_section_keeps_its_size_limit():
    good = row(1, night(PASS), variables={"gone": "1", "v": "", "same": "1"})
    bad = row(2, night(REAL, ["`<b>\n@team"]), variables={"v": "` [x](y)\n# z", "same": "1"})
    found = broke(good, bad)

    assert shown(found).splitlines()[4:7] == [
        "  - Variable `gone`: `1` → unset",
        "  - Variable `v`: empty → `' [x](y) # z`",
        "  - New failures in the first bad build: `'<b> @team`.",
    ]
    many = (found.replace(bad=found.bad.replace(run_id=n)) for n in range(300))
    text = broke_section([BrokenTarget(*TARGET, each) for each in many])
    assert MAX_BROKE_BYTES - 500 < len(text.encode()) <= MAX_BROKE_BYTES
    assert text.endswith("to fit GitHub's limit.*")


def test_a_changed_result_outdates_the_later_runs_that_fail_the_target():
    others = played(["bad", "lost", "bad", "good", "lost"])
    failed, passed = row(2, night(REAL)), row(2, night(PASS))

    assert outdated(failed, passed, others) == outdated(None, failed, others) == [3]
    assert outdated(failed, failed, others) == []


@pytest.mark.parametrize(
    ("promoted", "held", "now", "tests", "is_new"),
    [
        (night(PASS), TERMS, night(REAL), {}, True),
        (None, TERMS, night(REAL), {"gfx1151": 9}, True),
        (None, TERMS, night(REAL), {"gfx94X": 9}, False),
        (night(None, families=("gfx94X",)), TERMS, night(REAL), {}, False),
        (night(PASS), TERMS, facts([build(), gpu("gfx906", **REAL)]), {}, False),
        (night(PASS), SHARDED, shards(PASS, REAL), {"gfx1151": 9}, False),
        (None, SHARDED, shards(PASS, REAL), {"gfx1151": 9}, False),
    ],
)
def test_a_failure_is_new_only_since_a_promotion_that_ran_it(promoted, held, now, tests, is_new):
    release = LastRelease(**WHERE, python="3.12", run_id=1, at=at(DAY), tests=tests)
    past = History([row(1, promoted)] if promoted else [], {Cell("linux", "3.12", REF): release})

    [found] = diagnose(judge(held, now), Causes(held, now), past)

    assert (found.label, "last promotion" in found.evidence) == (
        ("new", True) if is_new else ("unknown", False)
    )


def test_a_shared_cause_names_the_target_that_its_explanation_is_about():
    release = LastRelease(**WHERE, python="3.12", run_id=1, at=at(DAY))
    earlier = rows(night(None, families=("gfx94X",)), night(PASS))
    now = facts([build(), gpu("gfx94X", **REAL), gpu("gfx1151", **REAL)])

    found = diagnose(judge(TERMS, now), Causes(TERMS, now), History(earlier, {CELL: release}))

    assert found[1].evidence.startswith("It did not fail in run 2")
    assert f"`gfx94X` in `py3.12 {REF}`: It is new since the last" in causes_section(found)


def test_a_note_that_holds_for_every_break_is_said_once():
    first, second = broke(*played(["good", "bad"])), broke(*played(["good", "lost", "bad"]))

    text = broke_section([BrokenTarget(*TARGET, each) for each in (first, second)])

    assert (text.count("Last good"), text.count("No JUnit report names")) == (2, 1)
