"""Each parser of ours with samples of its input. Whatever it is given, it may raise only BadInput.

Each also uses what it has read, since a value that should have been refused fails only there.
"""

import io
import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from bot import document, markdown
from bot.config import ServerConfig
from bot.doctor.definition import parse_definition
from bot.doctor.expressions import evaluate
from bot.errors import BadInput
from bot.files import decode
from bot.gate.facts import Artifact
from bot.gate.judge import judge
from bot.github.artifacts import parse_records
from bot.github.joblist import saved_facts
from bot.history import replay, report
from bot.history.recorded import read_runs
from bot.policy.globs import check_glob, selects
from bot.policy.load import load_frozen, load_policy
from bot.policy.plan import Selection, plan_runs
from bot.policy.refs import channel_has
from bot.policy.summary import ships_together
from bot.pulls.compare import compare
from bot.pulls.review_checks import change_check
from bot.wheels.install_report import parse_install_report
from bot.wheels.junit import parse_junit
from bot.wheels.report_model import TextStore
from bot.wheels.tries import merge_tries
from handlers.commands.arguments import parse
from handlers.commands.lines import command_lines
from handlers.commands.table import COMMANDS
from tests.support import runs
from tests.support.policies import POLICY
from tests.support.runs import PLAIN

EVERY_KEY = Path(__file__).with_name("every_key.toml").read_text()
SERVER = (Path(__file__).parents[2] / "config/server.toml").read_text()

AWKWARD = [
    *"\"'`\\{}[]()<>=,.;:/*?+!#&|-_ \t\n\r\x00\x1b\u00a0\u00b2\u0130\u0663\u2028\ufeff\U0001f600",
    *("", "0", "-1", "1e999", "nan", "9" * 30, "9" * 5000, "0x7f", "true", "null", "[]", "{}"),
    *('"""', "'''", "\\ud800", "\\u0000", "&#0;", "{any}", "{family}", "{version}", "${{", "}}"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "99999", "http://[", "../"),
]
_TOKEN = re.compile(r'\d{4}-\d\d-\d\dT[\d:]+Z|"[^"\s]*"|\w+|.', re.DOTALL)


def mutated(dice, text):
    """A text with a few of its words, quoted values or lines replaced, added or dropped."""
    for _ in range(dice.choice([1, 1, 1, 2, 3])):
        by_line = dice.random() < 0.25
        parts = (text.splitlines(keepends=True) if by_line else _TOKEN.findall(text)) or [""]
        at = dice.choices(range(len(parts)), [min(len(part), 4) + 0.1 for part in parts])[0]
        new = dice.choice(["", dice.choice(parts)] if by_line else dice.choice([AWKWARD, parts]))
        if parts[at][:1] == '"' != new[:1] and dice.random() < 0.8:
            inside = parts[at][1:-1]
            cut = dice.randint(0, len(inside))
            new = f'"{dice.choice([new, inside[:cut] + new + inside[cut:]])}"'
        parts[at : at + dice.choice([0, 1, 1, 1])] = [new]
        text = "".join(parts)
    return text


def policy(text):
    loaded = load_policy(text)
    assert load_frozen(text) == loaded
    change_check(compare(load_policy(POLICY), loaded))
    for name, channel in loaded.channels.items():
        channel_has(loaded, channel, "release/2.14")
        ships_together(loaded, name)
        plan_runs(loaded, name, Selection(["release/2.14"]))


def config(text):
    document.parse(ServerConfig, text, "server.toml")


def toml_size(text):
    """The scan before parsing must see each key that tomllib does, whatever precedes it."""
    with suppress(ValueError, RecursionError):
        tomllib.loads(text + "\nlast = 1")
        with suppress(BadInput):
            document.check_size(text + "\n" + "a." * 20 + "a = 1", "a.toml")
            raise AssertionError("a long key was missed")
    document.check_size(text, "a.toml")


def glob(text):
    pattern, _, path = text.partition(" ")
    selects([check_glob(pattern)], path)


def job_list(text):
    judge(runs.terms(), saved_facts(text, "jobs.json")).model_dump_json()


def _artifact(name):
    def read(text):
        [found] = parse_records(Artifact(id=9, name=name), [("", text.encode())])
        assert Artifact.model_validate_json(found.model_dump_json()) == found
        others = [] if found.manifest else [runs.manifest()]
        judge(runs.terms(), runs.facts(runs.green(), [found, *others])).model_dump_json()

    return read


def pip_report(text):
    for each in parse_install_report(text, "report.json").installed:
        each.to_json()


def junit(text):
    texts = TextStore(io.BytesIO())
    files = [parse_junit(io.BytesIO(text.encode()), name, "", texts) for name in ("a", "a-retry")]
    for each in merge_tries(files, texts).reports:
        assert min(each.tests, each.failed, each.skipped) >= 0


def history(text):
    text, loaded = decode(text.encode(), "a.csv"), load_policy(POLICY)
    channel = loaded.channels["fanout"]
    result = replay.replay(read_runs(text, "a.csv", loaded, channel), loaded, channel, None)
    list(report.as_lines(result))


def comment(text):
    top, below = command_lines(text)
    for line in top + below:
        name, _, rest = line.partition(" ")
        if name in COMMANDS:
            parse(rest, COMMANDS[name].takes, load_policy(EVERY_KEY), ["1234567" + "a" * 33])


def quoted(text):
    assert len(markdown.text(text).splitlines()) <= 1
    assert markdown.code(text).count("`") in (0, 2)


def workflow(text):
    for each in parse_definition(text).texts:
        evaluate(each, {"inputs": {"id": "a"}, "matrix": {"python": ["3.12"]}})


_JOBS = {"total_count": 3, "jobs": [job.model_dump(mode="json") for job in runs.green()]}
_PIP = {
    "download_info": {
        "url": "https://me:x@example.com:443/torch-2.14.0%2Bcpu-py3-none-any.whl?a=b",
        "archive_info": {"hashes": {"sha256": "ab" * 32}},
    },
    "metadata": {"name": "Torch", "version": "2.14.0+cpu"},
}
_JUNIT = """<?xml version="1.0" encoding="utf-8"?>
<testsuites>
<testsuite name="pytest" tests="3" failures="1" time="1.5" timestamp="2026-08-14T02:04:36Z">
<testcase classname="a" name="b"><failure message="no">Traceback</failure></testcase>
<testcase classname="a" name="b" status="run" timestamp="2026-08-14T02:04:38Z"/>
<testcase name="c"><rerun message="once"/><skipped message="collection skipped"/></testcase>
<error><system-out><![CDATA[text]]></system-out></error>
</testsuite>
</testsuites>
"""
_HISTORY = """night,run_id,platform,python,ref,job,families,conclusion,started_at,completed_at
2026-08-14,4711,linux,3.12,release/2.14,build,gfx94X;gfx1151,success,2026-08-14T02:04:36Z,
14.08.2026,"4,711",linux,"3,12",release/2.14,test,gfx94X,failure,14/8/2026 3:04 PM,46248.75
14 Aug 2026,4.711E+3,linux,3.12,release/2.14,test,gfx1151,success,,2026-08-14T05:04:36Z
"""
_WORKFLOW = """on: {workflow_dispatch: {inputs: {id: {required: true}}}}
run-name: ${{ format('{0} of {1}', inputs.id, matrix.python[0]) }}
concurrency: ${{ !contains(github.ref, 'main') && github.run_id || 'a' == "b" }}
jobs:
  build: &job
    strategy: {fail-fast: false, matrix: {python: [3.12]}}
    steps: [{name: Test, run: pytest || true}]
  test: {needs: build, uses: ./.github/workflows/test.yml, with: *job}
"""
_COMMENTS = [
    "> `quoted` <pre>\n\n/wheelgate build nightly py3.10 cuda=126 --ref release/2.14, sdk=1 please",
    "/wheelgate retry https://example.com/a/b/actions/runs/4711/job/1 sm90 1234567 # flaky",
    "/wheelgate promote 4711-0123abcd --to stable reason: good\n/wheelgate hold nightly: wait",
]
_TOML = 'a = """x\\"""\n""""\nb = \'\'\'"#\'\'\'\' # "\n"c\\"".\'d\' = ["\\\\", {e = 1.5}, ""]\n'

PARSERS = {
    "policy": (policy, [EVERY_KEY, POLICY, PLAIN]),
    "config": (config, [SERVER]),
    "toml_size": (toml_size, [_TOML]),
    "glob": (glob, ["!**/a+/[0-9]?\\*.b* x/aa/1*.bin"]),
    "job_list": (job_list, [json.dumps(_JOBS, indent=1)]),
    "manifest": (
        _artifact("wheelgate-manifest"),
        [runs.manifest().manifest.to_json()],
    ),
    "evidence": (
        _artifact("wheelgate-evidence"),
        [runs.evidence("gfx94X").evidence.to_json()],
    ),
    "pip_report": (pip_report, [json.dumps({"install": [_PIP]}, indent=1)]),
    "junit": (junit, [_JUNIT]),
    "history": (history, [_HISTORY]),
    "comment": (comment, _COMMENTS),
    "quoted": (quoted, _COMMENTS),
    "workflow": (workflow, [_WORKFLOW]),
}
