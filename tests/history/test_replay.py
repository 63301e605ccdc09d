import json
import subprocess
import sys
from itertools import combinations, product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.gate.judge import judge
from bot.history import export
from bot.history.replay import replay
from bot.history.spreadsheet import write_row
from handlers.cli.main import run
from tests.support.policies import adding, changed
from tests.support.recorded import BY_CELL, HEADER, builds_of, cell, read
from tests.support.runs import evidence, facts, job, manifest, terms, unnamed

BY_RUN = changed('scope = "cell"', "", BY_CELL)
BY_FAMILY = changed('/ Build"', '/ Build {family}"', BY_CELL)
FAMILIES = ["gfx94X", "gfx1151", "gfx906"]

ENDS = st.sampled_from(["success"] * 5 + ["failure", "cancelled", "skipped", "in_progress", None])
BUILDS = st.sampled_from(["success"] * 5 + ["failure", "in_progress"])
CELL = st.fixed_dictionaries({"build": BUILDS} | dict.fromkeys(FAMILIES, ENDS))
ROWS = st.lists(CELL, min_size=4, max_size=4).map(
    lambda ends: "".join(
        cell(run=number, python=python, **each)
        for (number, python), each in zip(product([1, 2], ["3.10", "3.12"]), ends, strict=True)
    )
)
POLICIES = st.sampled_from([BY_CELL, BY_RUN, BY_FAMILY])


@pytest.mark.parametrize("policy", ["../shared/policy/therock.toml", "config/therock.toml"])
def test_replaying_the_recorded_nights_gives_the_expected_cells(shared, policy, capsys):
    def answer(*more):
        files = [shared / "data/nightlies.csv", "--policy", Path(__file__).parents[2] / policy]
        assert run(["replay", *map(str, files), "--channel", "fanout", "--json", *more]) == 0
        return json.loads(capsys.readouterr().out)

    real, what_if = answer(), answer("--targets", "gfx94X-dcgpu;gfx120X-all")

    assert real["cells"] == what_if["cells"] == 270
    assert real["jobs_alone"] is True
    assert {(c["night"], c["platform"]) for c in real["passed"]} == {("2026-08-21", "linux")}
    assert [(c["ref"], c["python"]) for c in real["passed"]] == [
        *product(["release/2.11"], ["3.10", "3.11", "3.12", "3.14"]),
        *product(["release/2.13"], ["3.10", "3.11", "3.12"]),
    ]
    assert [c["platform"] for c in what_if["passed"]] == ["linux"] * 18


def test_the_command_ranks_families_and_loads_no_engine(tmp_path):
    (tmp_path / "policy.toml").write_text(BY_CELL)
    rows = cell(gfx1151="failure") + cell(python="3.12", gfx1151=None, gfx94X="failure")
    (tmp_path / "runs.csv").write_text(HEADER + rows + cell(run=2), "utf-16")
    script = (
        "import sys; from handlers.cli.main import run; run(sys.argv[1:]);"
        "print({'dbos', 'boto3', 'aiohttp', 'sqlalchemy'} & set(sys.modules))"
    )
    arguments = ["replay", "runs.csv", "--policy", "policy.toml", "--channel", "fanout"]
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=tmp_path)

    assert output.decode().splitlines() == [
        "1 of 3 cells would ship, from 2 runs.",
        "  2026-08-14 linux release/2.14: Python 3.10",
        "",
        "Known-good indexes would have offered 3 targets in 2 cells.",
        "Index    Builds  Nights  Newest",
        "gfx1151       1       1  2026-08-14",
        "gfx94X        2       1  2026-08-14",
        "",
        "Family   Cells blocked  By it alone  Passed",
        "gfx1151              2            1  1 of 3",
        "gfx94X               1            0  2 of 3",
        "",
        "Targets  Would ship  Best set of that size",
        "      1           2  gfx94X",
        "",
        "This is about the jobs alone. A release also needs the jobs' records.",
        "set()",
    ]


@pytest.mark.parametrize(
    "policy", [unnamed(BY_CELL), adding("workflows.fanout", "require_evidence = true", BY_CELL)]
)
def test_replay_needs_neither_job_patterns_nor_evidence(policy):
    rows = cell() + cell(python="3.12", gfx1151="failure")

    assert [cell.python for cell in replay(*read(HEADER + rows, policy)).passed] == ["3.10"]


@pytest.mark.parametrize(("until", "passed"), [("2026-08-14", 1), ("2026-08-13", 0)])
def test_a_bypass_counts_for_the_nights_up_to_its_end(until, passed):
    policy = changed("releases = true", f"releases = {{ until = {until} }}", BY_CELL)

    assert len(replay(*read(HEADER + cell(), policy)).passed) == passed


@pytest.mark.parametrize(("others", "passed"), [([], 1), ([job("Bench gfx94X", "failure")], 0)])
def test_the_history_of_a_run_whose_records_name_no_job_replays_to_its_verdict(others, passed):
    policy, [build] = unnamed(BY_CELL), builds_of(cell())
    artifacts = [manifest(), evidence("gfx94X"), evidence("gfx1151")]
    verdict = judge(terms(policy, "fanout", "fanout"), facts([job("a"), *others], artifacts))
    lines = [export.header(with_axes=False), *export.rows(build.replace(verdict=verdict))]

    result = replay(*read("\n".join(map(write_row, lines)), policy))

    assert len(result.passed) == len(verdict.shipping) == passed


def test_a_what_if_never_ships_a_cell_where_nothing_was_tested():
    assert replay(*read(HEADER + cell()), ["gfx906"]).passed == []


def test_a_run_that_lacks_a_python_does_not_ship_as_a_whole():
    assert replay(*read(HEADER + cell(), BY_RUN)).passed == []
    assert len(replay(*read(HEADER + cell() + cell(python="3.12"), BY_RUN)).passed) == 2


def test_a_test_recorded_before_its_build_ended_is_void():
    rows = cell().replace("906,success,,", "906,success,,2026-08-14T05:00Z")
    early = rows.replace("1151,success,,", "1151,success,2026-08-14T04:00Z,")

    assert len(replay(*read(HEADER + rows)).passed) == 1
    assert replay(*read(HEADER + early)).families["gfx1151"].blocks_alone == 1


@settings(max_examples=40)
@given(ROWS, POLICIES)
def test_the_suggested_target_sets_are_optimal_and_match_a_replay_with_them(rows, policy):
    record = read(HEADER + rows, policy)
    search = replay(*record).search

    for targets, cells in search.best_sets(FAMILIES):
        rivals = [len(replay(*record, s).passed) for s in combinations(FAMILIES, len(targets))]
        assert cells == len(replay(*record, targets).passed) == max(rivals)


@settings(max_examples=40)
@given(ROWS, POLICIES)
def test_history_replays_to_the_verdicts_that_it_was_written_from(rows, policy):
    builds = builds_of(rows, policy)[::-1]
    lines = [
        export.header(with_axes=False),
        *(row for build in builds for row in export.rows(build)),
    ]

    result = replay(*read("\n".join(map(write_row, lines)), policy))

    shipped = [(b.run_id, c.python) for b in builds for c in b.verdict.shipping]
    assert [(cell.run_id, cell.python) for cell in result.passed] == shipped
    assert result.cells == 4
