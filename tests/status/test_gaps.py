import random
import re
from datetime import date

import pytest
from markdown_it import MarkdownIt

from bot.builds.model import Build, BuildRequest
from bot.gate.judge import judge
from bot.policy.load import load_policy
from bot.status import issue_text
from bot.status.board import Board
from bot.status.summary import summarise_build
from tests.support import runs
from tests.support.policies import POLICY, adding, changed

AXES = changed("py {python} | {ref} /", "py {python} | {ref} | {platform} | {cuda} /")
AXES = changed("/ Test | {family}", "/ Test | {family} | {runner} | {shard}", AXES)
AXES = changed('platform = "linux"\nfan_out', 'platforms = ["linux", "windows"]\nfan_out', AXES)
AXES = changed('{ linux = "linux-gfx1151" }', '{ linux = "l", windows = "w" }', AXES)
AXES = adding("channels.fanout", 'matrix = { cuda = ["126"] }\ntest = ["gfx94X", "gfx1151"]', AXES)
LEGS = 'test_matrix = [{shard = [1], platforms = ["linux"]}, {shard = [1], families = ["gfx1151"]}]'
AXES = adding("workflows.fanout", LEGS, AXES)


def board_of(policy, jobs, artifacts=None, **fields):
    terms = runs.terms(policy, "fanout", "fanout")
    build = Build(
        **{"id": "a", "repository": "acme/wheels", "channel": "fanout", "workflow": "fanout"},
        **{"file": "release.yml", "policy_sha256": "", "state": "finished", "run_id": 7},
        created_at=runs.at(0),
        request=BuildRequest(trigger="observed"),
        verdict=judge(terms, runs.facts(jobs, artifacts)),
    )
    builds = [summarise_build(build.replace(**fields))]
    return Board("acme/wheels", "fanout", terms.policy, builds, [], None, None, None)


def pasted(policy, gaps):
    """The policy after each gap's advice was followed."""
    for gap in gaps:
        if gap.table is None:
            policy += f"\n{gap.lines}\n"
            continue
        before, header, rest = policy.partition(f"[{gap.table}]\n")
        table, mark, after = rest.partition("\n[")
        table = re.sub(rf"(?m)^{gap.lines.split()[0]} = .*", "", table)
        policy = f"{before}{header}{gap.lines}\n{table}{mark}{after}"
    return policy


def test_a_run_that_the_policy_describes_shows_no_gap():
    assert board_of(POLICY, runs.fanned("3.12")).gaps == []


def test_the_tracking_issue_suggests_policy_lines_for_a_new_family_python_and_ref():
    jobs = [*runs.fanned("3.15", "main"), runs.job("py 3.15 | main / Test | gfx1250", start=20)]

    body = issue_text.body(board_of(POLICY, jobs), None, date.min)

    assert [each.content for each in MarkdownIt().parse(body) if each.type == "fence"] == [
        '[families.gfx1250]\nrunners = { linux = "self-hosted" }\n'
        "devices = []  # List its chips.\n",
        'python = ["3.12", "3.13", "3.15"]\n',
        'refs = ["release/2.14", "main"]\n',
    ]


def test_a_staged_family_without_a_test_is_given_no_bypass():
    staged = runs.manifest(families=("gfx94X", "gfx1151", "gfx906", "gfx1250"))

    [gap] = board_of(POLICY, runs.fanned("3.12"), [staged]).gaps
    family = load_policy(pasted(POLICY, [gap])).families["gfx1250"]

    assert (family.runners, family.bypass_tests_for_releases) == ({"linux": ""}, False)


def test_excluded_requested_or_invalid_values_are_not_reported_as_policy_gaps():
    jobs = runs.fanned("3.15")
    [cell] = board_of(POLICY, jobs).builds[0].built
    odd = [runs.job(f"py 3.12 | release/2.14 / Test | {name}") for name in ("gfx942", "a`b")]

    assert board_of(POLICY + '[[exclude]]\npython = ["3.15"]', jobs).gaps == []
    assert board_of(POLICY, jobs, cells=(cell,)).gaps == []
    assert board_of(POLICY, jobs, commit="a" * 40).gaps == []
    assert board_of(POLICY, [*runs.fanned("3.12"), *runs.fanned("3.x", "a$b"), *odd]).gaps == []


@pytest.mark.parametrize("seed", range(12))
def test_the_suggested_policy_lines_load_and_close_every_gap(seed):
    pick, jobs = random.Random(seed).choice, []
    for _ in range(3):
        values = pick(["3.12", "3.14t"]), pick(["release/2.14", "v2.1+a"])
        cell = " | ".join([*values, pick(["linux", "windows"]), pick(["126", "13.0"])])
        family = pick(["gfx94X", "gfx906", "sm9.0", "gfx1250"])
        runner = pick(["gpu", 'a "b" \\ ``` é😀\x7f'])
        test = f"py {cell} / Test | {family} | {runner} | 1"
        jobs += [runs.job(f"py {cell} / Build"), runs.job(test, start=20)]
    gaps = board_of(AXES, jobs).gaps

    assert gaps
    assert board_of(pasted(AXES, gaps), jobs).gaps == []
    assert not any("`" in gap.lines for gap in gaps)
