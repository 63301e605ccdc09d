"""Each test changes one thing in a policy and a workflow that fit each other."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.doctor.workflows import workflow_findings
from bot.policy.load import load_policy
from tests.support.policies import adding, changed

POLICY = """
version = 1
families.a.runners = { linux = "gpu" }
variables.kind = "dev"

[workflows.linux]
file = "build.yml"
platform = "linux"
build_job = "Build"
test_job = "Test {family}"
inputs = { id = "{id}", python = "{python}", kind = "{kind}" }

[channels.nightly]
workflows = ["linux"]
python = ["3.10"]
refs = ["main"]
"""
WORKFLOW = """
run-name: Build ${{ inputs.id }}
on:
  workflow_dispatch:
    inputs:
      id:
      python: { type: choice, options: [3.10, 3.11], required: true }
      kind: { type: choice, options: [dev] }
permissions: { contents: read }
jobs:
  build:
    steps:
      - run: make  # Needs no ${{ secrets.KEY }}.
"""
FOR_FORKS = adding("workflows.linux", "allow_forks = true", POLICY)


def findings(policy=POLICY, workflow=WORKFLOW, **options):
    found = workflow_findings(load_policy(policy), {"build.yml": workflow}, **options)
    return list(dict.fromkeys(found))


def codes(*arguments, **options):
    return [finding.code for finding in findings(*arguments, **options)]


def with_inputs(*lines):
    return changed("      id:\n", "".join(f"      {x}\n" for x in ["id:", *lines]), WORKFLOW)


def test_a_matching_policy_and_workflow_have_no_findings():
    assert codes() == codes(FOR_FORKS) == []


def test_an_unknown_input_gets_the_nearest_name():
    unknown, required = findings(changed('python = "{', 'pyton = "{', POLICY))
    assert "Did you mean 'python'?" in unknown.remedy
    assert "Set inputs.python" in required.remedy


def test_a_required_input_needs_a_value_or_a_default():
    assert codes(workflow=with_inputs("x: {required: true}")) == ["input_required"]
    assert codes(workflow=with_inputs("x: {required: true, default: a}")) == []
    assert codes(changed('"{python}"', '""', POLICY)) == ["input_required"]


@pytest.mark.parametrize(
    ("policy", "value"),
    [
        (changed('["3.10"]', '["3.10", "3.14"]', POLICY), "3.14"),
        (adding("channels.nightly", 'variables.kind = "nightly"', POLICY), "nightly"),
        (adding("workflows.linux", 'fork_inputs.kind = "none"', FOR_FORKS), "none"),
    ],
)
def test_every_value_of_the_matrix_must_be_a_choice(policy, value):
    [finding] = findings(policy)
    assert (finding.code, f"'{value}'" in finding.message) == ("input_choice", True)


def test_a_channel_whose_refs_are_yet_to_come_is_checked_too():
    policy = changed('refs = ["main"]', 'sources = ["s"]', POLICY).replace("{kind}", "{ref}")
    policy += '[sources.s]\nrepository = "a/b"\nrefs = ["v*"]'
    assert codes(policy) == []
    assert codes(policy.replace("3.10", "3.9")) == ["input_choice"]


def test_a_follow_ups_inputs_are_checked_too():
    policy = POLICY + '[[channels.nightly.follow_ups]]\nname = "full"\nfile = "build.yml"\n'
    assert codes(policy + 'inputs = { id = "{id}", python = "{python}" }') == []
    assert codes(policy + 'inputs = { id = "{id}", kind = "{channel}" }') == [
        "input_choice",
        "input_required",
    ]


@pytest.mark.parametrize(("enterprise", "most"), [(False, 25), (True, 10)])
def test_the_number_of_inputs_is_limited(enterprise, most):
    more = [f"x{number}:" for number in range(most - 3)]
    assert codes(workflow=with_inputs(*more), enterprise=enterprise) == []
    assert codes(workflow=with_inputs(*more, "y:"), enterprise=enterprise) == ["too_many_inputs"]


def test_the_length_of_inputs_is_limited():
    assert codes(changed("{id}", "{id}" + "x" * 65_530, POLICY)) == ["inputs_too_long"]


def test_a_run_name_without_the_id_is_fatal_only_on_enterprise_server():
    workflow = changed("inputs.id", "inputs.idea", WORKFLOW)
    assert [finding.level for finding in findings(workflow=workflow)] == ["warning"]
    assert [finding.level for finding in findings(workflow=workflow, enterprise=True)] == ["error"]


@pytest.mark.parametrize("on", ["push", "[push, pull_request]", "{schedule: [cron: x]}"])
def test_a_workflow_needs_the_triggers_that_the_policy_counts_on(on):
    policy = adding("channels.nightly", 'observe = ["merge_group"]', POLICY)
    workflow = f"run-name: ${{{{ inputs.id }}}}\non: {on}\njobs: {{}}"
    assert codes(policy, workflow) == ["not_dispatchable", "never_observed"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("make ", "make ${{ secrets.KEY }}"),
        ("make ", "make ${{ toJSON(secrets) }}"),
        ("make ", "make ${{ format('}}{0}', Secrets['KEY']) }}"),
        ("contents: read", "id-token: write"),
        ("{ contents: read }", "write-all"),
        ("    steps:", "    permissions: { packages: write }\n    steps:"),
        ("    steps:", "    secrets: inherit\n    steps:"),
        ("    steps:", "    environment: release\n    steps:"),
    ],
)
def test_credentials_are_an_error_only_where_forks_are_built(old, new):
    workflow = changed(old, new, WORKFLOW)
    assert (codes(FOR_FORKS, workflow), codes(POLICY, workflow)) == (["fork_credentials"], [])


def test_forks_may_have_a_token_only_if_it_is_known_to_be_read_only():
    workflow = changed("make ", "scan secrets ${{ secrets.GITHUB_TOKEN || 'secrets' }}", WORKFLOW)
    assert codes(FOR_FORKS, workflow) == []
    unstated = changed("permissions: { contents: read }", "", workflow)
    assert codes(FOR_FORKS, unstated) == ["fork_default_token"]


RELEASING = POLICY + (
    'staging = "s3://b/staging/"\nrelease = "s3://b/release/"\n'
    'release_url = "https://wheels.example.com/release/"'
)
TESTING = WORKFLOW + "  test: { steps: [run: wheelgate test -- pytest] }\n"


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("needs: build, environment: pypi", []),
        ("needs: test, steps: [run: make docs]", ["note job_after_tests"]),
        ("needs: test, environment: pypi", ["warning job_after_tests"]),
        ("needs: test, steps: [run: wheelgate fetch x]", ["warning job_after_tests"]),
        (
            "needs: test, steps: [run: 'pip install -i https://wheels.example.com/release x']",
            ["warning job_after_tests"],
        ),
        ("needs: test, if: always()", ["warning job_not_ignored"]),
    ],
)
def test_a_job_after_the_tests_is_a_warning_if_it_publishes_or_always_runs(job, expected):
    found = findings(RELEASING, TESTING + f"  later: {{ {job} }}")
    assert [f"{finding.level} {finding.code}" for finding in found] == expected


def test_the_suggested_ignore_jobs_line_clears_the_summary_job_warning():
    workflow = (
        TESTING + "  all:\n    name: Green ${{ inputs.id }}\n    needs: test\n    if: always()"
    )
    [finding] = findings(RELEASING, workflow)
    line = finding.remedy.partition("the workflow: ")[2]
    assert line == 'ignore_jobs = ["Green *"]'
    assert codes(adding("workflows.linux", line, RELEASING), workflow) == []


@pytest.mark.parametrize("text", ["", "a: [", "- a", "on: push", "- " * 2000, "a: &a [*a]"])
def test_a_file_that_is_no_workflow_is_named(text):
    assert codes(workflow=text) == ["workflow_invalid"]


@settings(max_examples=60)
@given(st.integers(0, len(WORKFLOW)), st.integers(0, 30), st.text(":-[]{}&*!\n a", max_size=4))
def test_a_randomly_damaged_workflow_never_crashes_doctor(start, length, typed):
    found = findings(FOR_FORKS, WORKFLOW[:start] + typed + WORKFLOW[start + length :])
    assert all(finding.message and finding.remedy for finding in found)
