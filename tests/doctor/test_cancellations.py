"""Fail-fast and concurrency groups. Each test changes one thing in a workflow that has neither."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.doctor.workflows import unread_files, workflow_findings
from bot.examples import example
from bot.policy.load import load_policy

POLICY = """
version = 1
families.a.runners = { linux = "gpu" }

[workflows.linux]
file = "build.yml"
platform = "linux"
build_job = "Build"
test_job = "Test {family}"
INPUTS

[channels.nightly]
workflows = ["linux"]
python = ["3.12", "3.13"]
refs = ["main"]
"""
DISPATCHED = POLICY.replace("INPUTS", 'inputs = { build = "wg-{id}", python = "{python}" }')
ON = {
    "workflow_dispatch": {"inputs": {"build": {}, "python": {}, "solo": {"type": "boolean"}}},
    **{event: {} for event in ("schedule", "push", "pull_request", "merge_group")},
}
RUN = "${{ github.run_id }}"
ACROSS, WITHIN = "concurrency_across_runs", "concurrency_within_run"
SHARDS = {"shard": [1, 2, 3]}
COMPUTED = "${{ fromJSON(needs.plan.outputs.matrix) }}"


def observing(event):
    return POLICY.replace("INPUTS", "") + f'observe = ["{event}"]'


def findings(jobs=None, *, policy=DISPATCHED, called=None, **top):
    workflow = {"run-name": "${{ inputs.build }}", "on": ON, "jobs": jobs or {"build": {}}} | top
    files, texts, policy = {"build.yml": workflow, **(called or {})}, {}, load_policy(policy)
    while unread := unread_files(policy, texts):
        texts |= {file: yaml.dump(files[file]) if file in files else None for file in unread}
    return list(workflow_findings(policy, texts))


def codes(*arguments, **options):
    return [finding.code for finding in findings(*arguments, **options)]


def matrix_job(matrix, group=None, *, strategy=None, **fields):
    job = {"strategy": {"matrix": matrix, "fail-fast": False} | (strategy or {}), **fields}
    return job | ({"concurrency": group} if group else {})


def cancelling(group):
    return {"group": group, "cancel-in-progress": True}


def calling(file, **inputs):
    return {"uses": f"./.github/workflows/{file}", "with": inputs}


def reusable(jobs=None, **top):
    on = {"workflow_call": {"inputs": {"key": {"type": "string"}}}}
    return {"on": on, "jobs": jobs or {"gpu": {}}} | top


def test_the_example_workflow_is_clean_until_it_loses_its_setting():
    policy, text = load_policy(example("minimal.toml")), example("wheels.yml")
    assert list(workflow_findings(policy, {"wheels.yml": text})) == []

    [finding] = workflow_findings(policy, {"wheels.yml": text.replace("fail-fast: false", "")})
    assert (finding.level, finding.subject) == ("warning", "wheels.yml")
    assert "Job 'cell' has fail-fast on by default" in finding.message
    assert finding.remedy == "Write `fail-fast: false` under jobs.cell.strategy."


@pytest.mark.parametrize(
    ("strategy", "found"),
    [
        ({"matrix": SHARDS}, ["fail_fast"]),
        ({"matrix": SHARDS, "fail-fast": True}, ["fail_fast"]),
        ({"matrix": COMPUTED}, ["fail_fast"]),
        ({"matrix": {"include": [{"a": 1}, {"a": 2}]}}, ["fail_fast"]),
        ({"matrix": {"a": [1], "include": [{"a": 2}]}}, ["fail_fast"]),
        ({"matrix": {"a": [1], "include": COMPUTED}}, ["fail_fast"]),
        ({"matrix": SHARDS, "fail-fast": "${{ inputs.solo }}"}, ["fail_fast_unknown"]),
        (COMPUTED, ["fail_fast_unknown"]),
        ({"matrix": SHARDS, "fail-fast": "False"}, []),
        ({"matrix": SHARDS, "fail-fast": "${{ false }}"}, []),
        ({"matrix": {"a": [1], "include": [{"b": 2}]}}, []),
        ({"matrix": {"a": [1, 2], "exclude": [{"a": 2}]}}, []),
        ({"fail-fast": True}, []),
    ],
)
def test_fail_fast_matters_where_a_job_has_siblings(strategy, found):
    assert codes({"test": {"strategy": strategy}}) == found


def test_a_shared_group_cancels_the_waiting_run_even_without_cancel_in_progress():
    [waiting], [running] = findings(concurrency="gpu"), findings(concurrency=cancelling("gpu"))
    assert (waiting.level, waiting.code) == ("warning", ACROSS)
    assert "the workflow, `gpu`, so a new one cancels one that is waiting" in waiting.message
    assert "cancels one that is running" in running.message


def test_a_group_that_queues_cancels_nothing():
    assert codes({"test": matrix_job(SHARDS, {"group": "gpu", "queue": "max"})}) == []


EVENTS = ("dispatched", "schedule", "push", "pull_request", "merge_group", "workflow_dispatch")
ON_A_BRANCH = {"dispatched", "schedule", "push", "workflow_dispatch"}


@pytest.mark.parametrize(
    ("expression", "shared_by"),
    [
        ("github.workflow", set(EVENTS)),
        ("vars.POOL", set(EVENTS)),
        ("'github.run_id'", set(EVENTS)),
        ("inputs.python", set(EVENTS)),
        ("inputs.solo && github.run_id", set(EVENTS)),
        ("github.ref", ON_A_BRANCH),
        ("github.ref || github.run_id", ON_A_BRANCH),
        ("github.event.pull_request.number || github.ref", ON_A_BRANCH),
        ("github.event.number || github.sha", ON_A_BRANCH - {"push"}),
        ("github.head_ref", set(EVENTS) - {"pull_request"}),
        ("inputs.build", set(EVENTS) - {"dispatched"}),
        ("GitHub.event.inputs['Build']", set(EVENTS) - {"dispatched"}),
        ("github.event_name == 'schedule' && github.run_id", set(EVENTS) - {"schedule"}),
        ("github.run_id", set()),
        ("github.head_ref || github.run_id", set()),
        ("format('{0}}}-{1}', github.workflow, github.run_number)", set()),
        ("github.ref == 'refs/heads/trunk' && github.run_id || github.ref", set()),
        ("!startsWith(github.ref, 'refs/pull/') && (github.run_id) || github.ref", set()),
    ],
)
def test_a_group_is_judged_for_the_events_that_the_policy_gates(expression, shared_by):
    group = cancelling(f"ci-${{{{ {expression} }}}}")
    policies = {event: observing(event) for event in EVENTS[1:]} | {"dispatched": DISPATCHED}
    found = {event: codes(policy=text, concurrency=group) for event, text in policies.items()}
    assert found == {event: [ACROSS] * (event in shared_by) for event in EVENTS}


@pytest.mark.parametrize(
    ("matrix", "key", "found"),
    [
        (SHARDS, "", [WITHIN]),
        (SHARDS, "${{ matrix.shard }}", []),
        (SHARDS, "${{ strategy.job-index }}", []),
        (SHARDS | {"family": COMPUTED}, "${{ matrix.shard }}", [WITHIN]),
        (SHARDS | {"family": COMPUTED}, "${{ matrix.shard }}${{ matrix.family.name }}", []),
        (SHARDS | {"family": COMPUTED}, "${{ toJSON(matrix) }}", []),
        (SHARDS | {"os": ["linux"]}, "${{ matrix.shard }}", []),
        (COMPUTED, "", [WITHIN]),
        (COMPUTED, "${{ matrix.family }}", []),
        ({"include": [{"a": 1, "gpu": "x"}, {"a": 2, "gpu": "X"}]}, "${{ matrix.gpu }}", [WITHIN]),
        ({"a": [1, 2], "include": [{"a": 1, "gpu": "x"}]}, "${{ matrix.gpu }}", []),
    ],
)
def test_a_jobs_concurrency_group_must_differ_for_each_matrix_entry(matrix, key, found):
    assert codes({"test": matrix_job(matrix, cancelling(RUN + key))}) == found


def test_a_concurrency_group_is_flagged_only_if_its_jobs_could_cancel_each_other():
    assert codes({"test": matrix_job({"shard": [1, 2]}, RUN)}) == []
    assert codes({"test": matrix_job(SHARDS, RUN)}) == [WITHIN]
    assert codes({"test": matrix_job(SHARDS, RUN, strategy={"max-parallel": 1})}) == []

    job = {"concurrency": cancelling(RUN)}
    assert codes({"a": job, "b": {"needs": "a"}, "c": job | {"needs": ["b"]}}) == []
    first, _ = findings({"a": job, "c": job})
    assert "of job 'a'" in first.message
    assert "shared with job 'c'" in first.message


def test_applying_the_suggested_remedies_clears_the_findings():
    found = findings({"test": matrix_job(SHARDS, "gpu")})
    assert [finding.code for finding in found] == [ACROSS, WITHIN]
    assert all("job 'test'" in finding.message for finding in found)

    group = "gpu" + "".join(finding.remedy.split("`")[1] for finding in found)
    assert codes({"test": matrix_job(SHARDS, group)}) == []


def test_called_workflows_are_followed_at_any_depth_and_named_once():
    called = {
        "test.yml": reusable({"x": calling("gpu.yml"), "y": calling("gpu.yml")}),
        "gpu.yml": reusable({"shard": {"strategy": {"matrix": SHARDS}}}),
    }
    [finding] = findings({"test": calling("test.yml")}, called=called)
    assert (finding.subject, finding.code) == ("gpu.yml", "fail_fast")


@pytest.mark.parametrize(
    ("key", "found"),
    [
        ("${{ inputs.build }}-${{ matrix.shard }}", []),
        ("${{ matrix.shard }}", [ACROSS]),
        ("${{ inputs.build }}", [WITHIN]),
    ],
)
@pytest.mark.parametrize("of_job", [False, True])
def test_a_called_workflows_group_is_judged_by_what_its_caller_passes(key, found, of_job):
    group = {"concurrency": "${{ inputs.key }}"}
    called = {"gpu.yml": reusable({"gpu": group}) if of_job else reusable(**group)}
    assert (
        codes({"test": matrix_job(SHARDS, **calling("gpu.yml", key=key))}, called=called) == found
    )


def test_a_group_that_the_caller_holds_is_a_deadlock():
    group = "${{ github.workflow }}-" + RUN
    called = {"gpu.yml": reusable(concurrency=group)}
    [finding] = findings({"test": calling("gpu.yml")}, called=called, concurrency=group)
    assert finding.subject == "gpu.yml"
    assert "held by the workflow in build.yml" in finding.message


def test_a_called_file_that_is_absent_or_broken_is_named_and_others_are_not_read():
    assert codes({"test": calling("gpu.yml")}) == ["workflow_missing"]
    assert codes({"test": calling("gpu.yml")}, called={"gpu.yml": []}) == ["workflow_invalid"]
    assert codes({"test": calling("../../gpu.yml")}) == []
    assert codes({"test": {"uses": "acme/ci/.github/workflows/gpu.yml@main"}}) == []


def test_a_workflow_that_calls_itself_ends_the_check():
    loop = reusable({"again": matrix_job(SHARDS, **calling("loop.yml"))})
    found = codes({"test": calling("loop.yml")}, called={"loop.yml": loop}, concurrency=RUN)
    assert found == ["concurrency_unchecked"]


def test_follow_up_workflows_are_not_checked_for_cancellations():
    policy = DISPATCHED + '[[channels.nightly.follow_ups]]\nname = "full"\nfile = "full.yml"\n'
    jobs = {"test": {"strategy": {"matrix": SHARDS}}}
    full = {"run-name": "${{ inputs.build }}", "on": ON, "jobs": jobs, "concurrency": "gpu"}
    assert codes(policy=policy + 'inputs = { build = "{id}" }', called={"full.yml": full}) == []


PIECES = ["vars", "matrix", "format", "contains", "'{9}'", "'", "1", "a", "&&", "==", *"()[].,!*"]
TREES = st.recursive(
    st.sampled_from(["", "1", COMPUTED]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "include", "exclude"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8), TREES)
def test_a_group_shared_between_runs_is_found_for_any_expression_or_matrix(pieces, matrix):
    group = f"gpu-${{{{ {' '.join(pieces)} }}}}"
    assert ACROSS in codes({"test": matrix_job(matrix, group)})
