"""`doctor --checkout` on a repository whose workflow wraps that of another."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.doctor.overlap import EXPRESSION, overlaps
from tests.support.policies import adding, changed

FILES = {
    "policy.toml": """
version = 1
families.a.runners = { linux = "gpu" }

[workflows.w]
file = "release.yml"
platform = "linux"
fan_out = true
build_job = "release / py {python} | {ref} / Build"
test_job = "release / py {python} | {ref} / Test | {family}"
test_steps = ["*Run tests"]

[channels.nightly]
observe = ["schedule"]
run_name = "Release (nightly)"
workflows = ["w"]
python = ["3.12"]
refs = ["main"]
staging = "s3://wheels/staging/"
release = "s3://wheels/nightly/"
""",
    "own/.github/workflows/release.yml": """
on: schedule
run-name: Release (${{ inputs.stream }})
jobs:
  release:
    uses: Acme/CI/.github/workflows/release.yml@main
""",
    "ci/.github/workflows/release.yml": """
on: workflow_call
jobs:
  cell:
    name: py ${{ matrix.python }} | ${{ matrix.ref }}
    strategy: { fail-fast: false, matrix: "${{ fromJSON(inputs.cells) }}" }
    uses: ./.github/workflows/cell.yml
""",
    "ci/.github/workflows/cell.yml": """
on: workflow_call
jobs:
  build:
    name: Build
    steps: [{ name: Run the build, run: wheelgate stage }]
  test:
    name: Test | ${{ matrix.family }}
    strategy: { fail-fast: false, matrix: { family: [a, b] } }
    steps: [{ name: (Linux) Run tests, run: wheelgate test }, { run: "make check\\nmake clean" }]
""",
}


@pytest.fixture
def doctor(wheelgate, tmp_path, monkeypatch):
    """Runs it after replacing some text, which must be in one of the files."""
    monkeypatch.chdir(tmp_path)

    def call(old="", new="", *, called=("--called=acme/ci=ci",), policy=None):
        assert old in "".join(FILES.values())
        for path, text in (FILES | ({"policy.toml": policy} if policy else {})).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text.replace(old, new))
        return wheelgate("doctor", "--checkout=own", "--policy=policy.toml", "--json", *called)

    return call


def found(result):
    return [f"{finding['level']} {finding['code']}" for finding in result.json["findings"]]


def test_a_matching_policy_has_no_findings_and_a_note_on_what_ships_together(doctor):
    result = doctor()

    assert (result.status, found(result)) == (0, [])
    assert "ships each ref's one cell by itself" in result.json["notes"][0]["message"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("*Run tests", "Run the others", ["error step_unmatched"]),
        ("*Run tests", "Run make check", []),
        ("*Run tests", "Run make clean", ["error step_unmatched"]),
        ("(Linux) Run tests", '"Run ${{ inputs.what }}"', ["skipped step_unchecked"]),
        ("Release (nightly)", "Nightly *", ["error run_name_unmatched"]),
        ("run-name:", "name:", ["skipped run_name_unchecked"]),
        ("fail-fast: false, matrix: {", "matrix: {", ["warning fail_fast"]),
    ],
)
def test_a_changed_step_run_name_or_fail_fast_gives_the_expected_finding(
    doctor, old, new, expected
):
    assert found(doctor(old, new)) == expected


def test_a_called_workflow_without_a_checkout_is_reported_as_skipped(doctor):
    result = doctor(called=())

    assert found(result) == ["skipped workflow_unread"]
    assert {finding["remedy"] for finding in result.json["findings"]} == {
        "Give a checkout with --called Acme/CI=DIR."
    }


def test_a_called_file_that_is_absent_or_calls_itself_is_named(doctor):
    absent = doctor("cell.yml", "gone.yml").json["findings"][0]
    assert (absent["code"], absent["subject"]) == ("workflow_missing", "Acme/CI/gone.yml")
    assert "error step_unmatched" in found(doctor("cell.yml", "release.yml"))


@pytest.mark.parametrize("value", ["acme/ci", "ci=ci", "acme/ci=absent", "acme/ci=" + "a" * 5000])
def test_an_invalid_called_option_is_refused(doctor, value):
    result = doctor(called=[f"--called={value}"])
    assert (result.status, "--called" in result.err) == (2, True)


def test_an_onward_channel_and_an_axis_cause_no_findings(doctor):
    policy = adding("channels.nightly", 'matrix = { cuda = ["126", "130"] }', FILES["policy.toml"])
    policy = changed("{ref}", "{ref}-{cuda}", policy) + (
        '[channels.stable]\nfrom = "nightly"\nrelease = "s3://wheels/stable/"\n'
    )
    result = doctor("${{ matrix.ref }}", "${{ matrix.ref }}-${{ matrix.cuda }}", policy=policy)

    assert found(result) == []
    assert result.json["notes"][1]["message"] == "Channel stable takes whole releases of nightly."


@pytest.mark.parametrize(("actor", "status"), [("GitHub-Actions[bot]", 1), ("starter[bot]", 0)])
def test_trusting_the_default_token_is_an_error(doctor, actor, status):
    result = doctor("observe =", f'trusted_actors = ["{actor}"]\nobserve =')
    assert (result.status, found(result)) == (status, ["error actor_untrustworthy"] * status)


def hide(text, cuts, gap):
    for start, length in cuts:
        text = text[:start] + gap + text[start + length :]
    return text


CUTS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4)), max_size=3)


@settings(max_examples=150, derandomize=True)
@given(st.text("ab /", max_size=9), CUTS, CUTS)
def test_a_job_name_with_expressions_overlaps_every_pattern_that_it_could_match(
    text, stars, expressions
):
    pattern, name = hide(text, stars, "*"), hide(text, expressions, EXPRESSION)

    assert overlaps(pattern, name)
    assert not overlaps(f"!{pattern}", f"?{name}")
    assert not overlaps(f"{pattern}!", f"{name}?")
