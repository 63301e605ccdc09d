import pytest

from bot.document import DocumentError
from bot.policy.load import load_policy
from bot.policy.plan import Selection, plan_runs
from tests.support.policies import POLICY, adding, changed
from tests.support.runs import PLAIN

NIGHTLY = "channels.nightly"
BYPASS = f'{POLICY}[[bypass]]\nreason = "No runner"\n'


@pytest.mark.parametrize(
    ("policy", "line", "words"),
    [
        (changed("test_steps", "tests_steps"), "tests_steps", "Did you mean 'test_steps'?"),
        (changed('platform = "linux"', 'platfrom = "linux"'), "platfrom", "mean 'platform'?"),
        (changed("[sources.", "[source."), "[source.", "unknown key. Did you mean 'sources'?"),
        (adding(NIGHTLY, 'families = ["gfx94x"]'), "gfx94x", "Did you mean 'gfx94X'?"),
        (changed('"{tested}"', '"{tsted}"'), "{tsted}", "Did you mean '{tested}'?"),
        (changed("| {runner}", "| {runer}"), "{runer}", "Did you mean '{runner}'?"),
        (changed('on = ["ref"]', 'on = ["refs"]'), '["refs"]', "Did you mean 'ref'?"),
        (changed('["3.12"]', "[3.10]"), "[3.10]", "python[0]: must be text in quotes"),
        (changed('["3.12"]', '"3.12"'), 'python = "3.12"', "must be a list"),
        (changed('">=2.11"', '"newest"'), '"newest"', "not a version range"),
        (changed('"build.yml"', "\u201cbuild.yml\u201d"), "build.yml", "curly quotes"),
        (POLICY + '[[exclude]]\nrefs = ["a"]\n[[exclude]]\nfamilies = ["gfx9"]', '["gfx9"]', "[1]"),
        (POLICY + '[variables]\nv = { newest = "a", indx = "b" }', "indx", "mean 'index'?"),
        (POLICY + '[variables]\nref = "main"', 'ref = "main"', "fills {ref} itself"),
        (changed("s3://wheels/nightly", "s3://wheels/staging/x"), "staging/x", "inside `staging`"),
        (changed("s3://wheels/nightly", "s3://wheels/a/../b"), "a/../b", "is not a store"),
        (changed("s3://wheels/nightly", "s3://wheels/{family}"), '["linux"]', "in build_job"),
        (changed("//wheels.example.com/ni", "//me:pw@example.com/ni"), "me:pw", "no password"),
        (adding("workflows.linux", "allow_forks = true"), '["linux"]', "no release channel"),
        (adding(NIGHTLY, 'schedule = "daily"'), "daily", "not a cron schedule"),
        (adding(NIGHTLY, 'schedule = "0 2 * * *"'), "0 2 *", "need each other"),
        (changed("releases = true", 'releases = "yes"'), '"yes"', "true or false"),
        (adding("workflows.linux", 'ignore_jobs = "Docs"'), "Docs", "must be a list"),
        (adding("workflows.linux", 'ignore_job = ["Docs"]'), "Docs", "mean 'ignore_jobs'?"),
        (BYPASS, "[[bypass]]", "names no target, so it would bypass every build"),
        (POLICY + '[[bypass]]\npython = ["3.13"]', "[[bypass]]", "reason: is required"),
        (POLICY + '[bypass]\nreason = "a"', "[bypass]", "[[bypass]]"),
        (BYPASS + 'families = ["gfx94x"]', "gfx94x", "Did you mean 'gfx94X'?"),
        (BYPASS + 'platforms = ["Linux"]', "Linux", "Did you mean 'linux'?"),
        (BYPASS + 'platform = "linux"', "platform =", "Did you mean 'platforms'?"),
        (BYPASS + 'matrix = { cuda = ["126"] }', "cuda", "cuda"),
        (BYPASS + "python = [3.13]", "[3.13]", "must be text in quotes"),
        (BYPASS + 'refs = ["a"]\nuntil = "2030-01-31"', "until", "without quotes"),
        (changed("releases = true", 'releases = ["Linux"]'), "Linux", "Did you mean 'linux'?"),
        (adding(NIGHTLY, 'families = ["sm90"]', PLAIN), "sm90", "has no [families]"),
        (PLAIN + '[[exclude]]\nfamilies = ["sm90"]', "sm90", "has no [families]"),
        (changed(" | {family}", ""), "test_job", "must hold {family}"),
        (f"```toml{POLICY}```", "```", "Markdown fence"),
        (changed("version = 1", "version = 2"), "version = 2", "should be 1"),
    ],
)
def test_a_mistake_is_named_with_its_line(policy, line, words):
    with pytest.raises(DocumentError) as raised:
        load_policy(policy, "p.toml")

    number = raised.value.problems[0].line
    assert str(raised.value).startswith(f"p.toml:{number}: ")
    assert words in str(raised.value)
    assert line in policy.split("\n")[number - 1]


def test_a_variable_of_one_channel_does_not_fill_another_channels_inputs():
    policy = adding(NIGHTLY, 'variables = { kind = "a" }', changed('"{id}"', '"{kind}"'))
    second = '[channels.weekly]\non = ["ref"]\nworkflows = ["linux"]\npython = ["3.12"]\n'

    assert load_policy(policy).channels["nightly"].variables == {"kind": "a"}
    with pytest.raises(DocumentError, match=r"unknown placeholder '\{kind\}'"):
        load_policy(f'{policy}{second}sources = ["stable"]')


def test_a_policy_without_families_has_one_target_in_each_cell_and_needs_none_in_a_pattern():
    policy = load_policy(adding("workflows.linux", 'test_job = "Test {python}"', PLAIN))

    [run] = plan_runs(policy, "nightly", Selection(["main"]))

    assert [len(cell.tested) for cell in run.cells] == [1] * 4
