"""Each oversized input is refused in one line. tests/benchmarks/bench_limits.py times them."""

import io
from datetime import UTC, datetime, timedelta

import pytest

from bot.config import load_config
from bot.document import MAX_ITEMS, check_size
from bot.errors import BadInput, suggest
from bot.gate.facts import Artifact
from bot.github.artifacts import parse_records
from bot.github.joblist import saved_facts
from bot.history.recorded import read_runs
from bot.policy.load import load_frozen, load_policy
from bot.policy.plan import Selection, plan_runs
from bot.wheels.install_report import parse_install_report
from bot.wheels.junit import parse_junit
from bot.wheels.report_model import TextStore
from tests.support import oversized
from tests.support.policies import POLICY, adding, changed


def read_config(text, folder):
    (folder / "server.toml").write_text(text)
    load_config(folder / "server.toml")


def read_junit(text, _=None):
    return parse_junit(io.BytesIO(text.encode()), "a.xml", "", TextStore(io.BytesIO()))


def read_history(text, _):
    policy = load_policy(POLICY)
    read_runs(text, "a.csv", policy, policy.channels["fanout"])


def read_artifact(text, _):
    kind = "manifest" if '"families"' in text else "evidence"
    parse_records(Artifact(id=1, name=f"wheelgate-{kind}"), [("", text.encode())])


READERS = {
    "policy": (oversized.POLICIES, lambda text, _: load_policy(text)),
    "config": (oversized.CONFIGS, read_config),
    "pip report": (oversized.PIP_REPORTS, lambda text, _: parse_install_report(text, "a.json")),
    "job list": (oversized.JOB_LISTS, lambda text, _: saved_facts(text, "a.json")),
    "junit": (oversized.JUNIT, read_junit),
    "history": (oversized.HISTORIES, read_history),
    "artifact": (oversized.ARTIFACTS, read_artifact),
}


@pytest.mark.parametrize(
    ("case", "read"),
    [
        pytest.param(case, read, id=f"{kind}: {name}", marks=() if case.quick else pytest.mark.slow)
        for kind, (cases, read) in READERS.items()
        for name, case in cases.items()
    ],
)
def test_an_oversized_input_gets_one_short_line(case, read, tmp_path):
    with pytest.raises(BadInput) as error:
        read(case.make(), tmp_path)

    assert case.answer in str(error.value)
    assert len(str(error.value).splitlines()) == 1
    assert len(str(error.value)) < 2100


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", 'version = "1"', "version: must be 1, without quotes."),
        ('refs = ["release/{version}"]', "refs = []", "refs: may not be empty."),
        ('on = ["ref"]', 'on = ["\uff52\uff45\uff46"]', "Did you mean 'ref'?"),
    ],
)
def test_a_mistyped_value_gets_a_message_with_the_fix(old, new, words):
    with pytest.raises(BadInput) as error:
        load_policy(changed(old, new))
    assert words in str(error.value)


def test_a_refusal_names_its_line():
    with pytest.raises(BadInput, match=r"^a\.toml:4: a dotted key"):
        check_size("x = '''\n\n'''\n" + "a." * 16 + "a = 1", "a.toml")


@pytest.mark.parametrize("quotes", ["# {}", 'x = "{}"', "x = '{}'", 'x = """\\"""\n{}""""'])
def test_the_key_limit_ignores_dots_in_comments_and_strings(quotes):
    text = quotes.format("a." * MAX_ITEMS + "9" * 5000) + "\n"
    check_size(text, "a.toml")
    with pytest.raises(BadInput, match="dotted key"):
        check_size(text + "a." * 16 + "a = 1", "a.toml")


@pytest.mark.parametrize(
    "name", ["a 900-digit hexadecimal", "1,001 paths", "staging_days = 999999"]
)
def test_a_frozen_policy_opens_beyond_the_limits_and_its_numbers_are_usable(name):
    text = oversized.POLICIES[name].make()
    channel = load_frozen(text).channels["nightly"]

    assert (datetime.now(UTC) - timedelta(days=channel.staging_days)).year > 1
    assert channel.max_runs < 2**63


def test_inputs_that_grow_without_bound_are_not_filled():
    text = changed('"{sha}"', f'"{"{long}" * 1000}"') + f'[variables]\nlong = "{"a" * 60_000}"'
    with pytest.raises(BadInput, match="limit of 20,000,000 characters"):
        plan_runs(load_policy(text), "nightly", Selection(["release/2.14"]))


def test_a_value_may_reach_its_limit():
    text = adding("channels.nightly", f"staging_days = 700_000\nlabels = ['{'a' * 1000}']")
    assert load_policy(text).channels["nightly"].staging_days == 700_000


def test_half_a_surrogate_pair_in_a_name_is_replaced():
    [job] = saved_facts('[{"id": 1, "name": "\u00e9 \\ud83d...", "status": "queued"}]', "a").jobs
    assert '"name":"\u00e9 ?..."' in job.model_dump_json()


def test_long_junit_output_does_not_hit_the_limit_on_tag_length():
    output = "a" * 17 * oversized.MB
    for text in (output, f"<![CDATA[{output}]]>"):
        case = f'<testcase name="a"><system-out>{text}</system-out></testcase>'
        assert len(read_junit(f"<testsuite>{case}</testsuite>").tries) == 1


@pytest.mark.parametrize("typo", ["xard-700-linux", "card-700-linuz", "card-700linux"])
def test_the_nearest_of_many_names_is_found(typo):
    known = [f"card-{n}-linux" for n in range(1500)]
    assert suggest(typo, known) == "Did you mean 'card-700-linux'?"
    assert suggest("?", known).endswith("card-49-linux and 1450 more.")
