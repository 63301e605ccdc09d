"""Further axes and platforms: what is planned, and which mistakes are named."""

import json

import pytest

from bot.document import DocumentError
from bot.errors import BadInput
from bot.history import export
from bot.history.recorded import read_runs
from bot.policy.load import load_policy
from bot.policy.plan import Selection, plan_runs
from bot.policy.summary import ships_together
from bot.pulls.compare import compare
from bot.pulls.review_checks import change_check
from handlers.commands.arguments import parse
from tests.support.extension import EXTENSION, LABELS, TAG
from tests.support.policies import POLICY, adding, changed

PER_CELL = adding("channels.nightly", 'matrix = { cuda = ["126", "130"] }')


def plan(policy=EXTENSION, refs=(TAG,), **selection):
    return plan_runs(load_policy(policy), "stable", Selection(refs=refs, **selection))


def test_each_ref_is_one_run_whose_matrix_input_lists_cells_and_test_jobs():
    policy = changed("on {any}", "{shard}", EXTENSION)
    first, second = plan(
        adding("workflows.wheels", "test_matrix = { shard = [1, 2] }", policy), [TAG, "v2"]
    )

    assert ([cell.label for cell in first.cells], second.inputs["ref"]) == (LABELS, "v2")
    assert json.loads(first.inputs["matrix"])["include"][2] == {
        **{"platform": "windows", "python": "3.12", "ref": TAG, "cuda": "130", "abi": "cxx11"},
        **{"families": "sm90", "tested": "sm90"},
        "tests": [{"family": "sm90", "runner": "windows-h100", "shard": n} for n in "12"],
    }


def test_a_workflow_without_fan_out_gets_a_run_for_each_value():
    policy = load_policy(adding("workflows.linux.inputs", 'cuda = "cu{cuda}"', PER_CELL))

    runs = plan_runs(policy, "nightly", Selection(refs=["release/2.14"]))

    assert [run.inputs["cuda"] for run in runs] == ["cu126", "cu130"]
    assert "a version may be released for some" in ships_together(policy, "nightly")[0]


def test_a_selection_picks_values_and_names_a_wrong_one():
    [run] = plan(axes={"cuda": ["130"]}, platforms=["linux"])

    assert [cell.label for cell in run.cells] == LABELS[1:2]
    with pytest.raises(BadInput, match="Unknown value of cuda '13O'"):
        plan(axes={"cuda": ["13O"]})


def test_a_matrix_that_github_would_refuse_is_refused_first():
    with pytest.raises(BadInput, match="would get 257 cells, and a matrix on GitHub takes 256"):
        plan(changed("[126, 130]", str(list(range(1, 130))), EXTENSION))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fan_out = true", "", "needs fan_out = true"),
        ("fan_out = true", 'fan_out = true\nplatform = "linux"', "Give one of them"),
        ('platforms = ["linux", "windows"]', "", "needs `platform`"),
        ('"{platform} cu{cuda} / Build"', '"{platform} / Build"', "build_job must hold {cuda}"),
        ("{platform} cu{cuda} / Test", "cu{cuda} / Test", "test_job must hold {platform}"),
        ('["3.12"]', '["3.12", "3.13"]', "must hold {python}"),
        ('ref = "{ref}"', 'cuda = "{cuda}"', "no input can hold it"),
        ('abi = ["cxx11"]', 'family = ["x"]', "wheelgate fills {family} itself"),
        ('abi = ["cxx11"]', "abi = [12.6]", "write 12.6 in quotes"),
        ('abi = ["cxx11"]', 'abi = ["a/b"]', "is not a name"),
        ('abi = ["cxx11"]', f"abi = {list(range(1100))}", "limit of 4,096 cells"),
        ('{ cuda = ["126"] }', '{ cuda = ["128"] }', "unknown value of cuda '128'"),
        ('{ cuda = ["126"] }', '{ cdua = ["126"] }', "Did you mean 'cuda'?"),
        ("stable/cu{cuda}/", "stable/{ref}/", "unknown placeholder '{ref}'"),
        ("build_minutes = 10", "test_matrix = { abi = [1] }", "has this name too"),
        ("ship_tags = true", 'tag_branches = ["release/*"]', "no effect without `ship_tags`"),
        ("ship_tags = true", 'known_good = "s3://wheels/staging/{family}/"', "overlaps `staging`"),
    ],
    ids=lambda text: text[:30],
)
def test_an_invalid_matrix_setting_is_refused_with_its_cause(old, new, message):
    with pytest.raises(DocumentError) as error:
        load_policy(changed(old, new, EXTENSION))

    assert any(message in each.message for each in error.value.problems)


def test_a_dispatch_must_be_told_each_axis():
    with pytest.raises(DocumentError, match=r"has no input with \{cuda\}"):
        load_policy(PER_CELL)


@pytest.mark.parametrize("line", ["cuda=130 linux", "CUDA = 130 platform=linux", "130 on linux"])
def test_a_command_names_an_axis_or_just_its_value(line):
    found = parse(line, ("channel", "python", "platform", "variable"), load_policy(EXTENSION))

    assert (found.axes, found.values) == ({"cuda": ["130"]}, {"platform": ["linux"]})


def test_policy_review_shows_the_values_that_come_and_go():
    after = changed("[126, 130]", "[126, 131, 132]", EXTENSION)

    view = change_check(compare(load_policy(EXTENSION), load_policy(after)))

    assert view.title == "6 targets gained, 3 targets lost, +20 runner minutes"
    assert r"| linux | 3\.12 | sm80, sm90 | tested | cxx11 | 131, 132 |" in view.summary


@pytest.mark.parametrize(("until", "shown"), [("2027-01-01", False), ("2027-03-01", True)])
def test_policy_review_shows_a_bypass_that_lasts_longer_with_its_reason(until, shown):
    before, after = (
        load_policy(
            changed("releases = true", f'releases = {{ reason = "*RMA*", until = {day} }}', POLICY)
        )
        for day in ("2027-02-01", until)
    )

    summary = change_check(compare(before, after)).summary

    assert (rf"untested on linux until {until}: \*RMA\*" in summary) == shown


def test_recorded_runs_name_their_axes():
    policy = load_policy(EXTENSION)
    head = ",".join(export.header(with_axes=True))
    row = f"2026-08-21,7,windows,3.12,{TAG},build,sm90,success,,,wheels,"

    [run] = read_runs(
        f"{head}\n{row}cuda=130;abi=cxx11", "a.csv", policy, policy.channels["stable"]
    )

    assert [cell.label for cell in run.cells] == LABELS[2:]
    with pytest.raises(BadInput, match="does not give each axis"):
        read_runs(f"{head}\n{row}cuda=130", "a.csv", policy, policy.channels["stable"])


def test_a_release_url_must_hold_the_axes_of_its_store():
    with pytest.raises(BadInput, match=r"must hold \{cuda\}, as `release` does"):
        load_policy(changed("example.com/stable/cu{cuda}/", "example.com/stable/", EXTENSION))
