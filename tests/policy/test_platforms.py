"""`platform` is short for `platforms`, and the same checks hold for both."""

import pytest

from bot.document import DocumentError
from bot.policy.load import load_frozen, load_policy
from bot.pulls.compare import compare
from tests.support.policies import POLICY, changed

LISTED = POLICY.replace('platform = "linux"', 'platforms = ["linux"]')


def test_platform_and_a_one_item_platforms_list_give_the_same_policy():
    short, listed = load_policy(POLICY), load_policy(LISTED)

    assert short.model_dump() == listed.model_dump() == load_frozen(POLICY).model_dump()
    assert short.workflows["linux"].platforms == ("linux",)
    assert compare(short, listed).settings == {}


@pytest.mark.parametrize("line", ['platform = "linx"', 'platforms = ["linx"]'])
def test_an_unknown_platform_is_reported_at_the_key_that_was_written(line):
    text = POLICY.replace('platform = "linux"', line, 1)

    with pytest.raises(DocumentError, match=rf"linux\.{line.split()[0]}: ") as raised:
        load_policy(text)

    assert text.splitlines()[raised.value.problems[0].line - 1] == line


@pytest.mark.parametrize("policy", [POLICY, LISTED], ids=["platform", "platforms"])
def test_job_names_that_omit_a_varying_python_are_refused_but_load_when_frozen(policy):
    text = changed('"py {python} | {ref} / Build"', '"{ref} / Build"', policy)

    with pytest.raises(DocumentError, match=r"build_job must hold \{python\}"):
        load_policy(text)

    assert load_frozen(text).workflows["fanout"].build_job == "{ref} / Build"
