"""Inputs that are made to be costly, each with words of the one line that must answer it."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.policies import POLICY, adding, changed

MB = 1_000_000
HEADER = "night,run_id,platform,python,ref,job,families,conclusion\n"
UPLOAD = {"repository": "acme/wheels", "run_id": 1, "run_attempt": 1, "platform": "linux"}
UPLOAD |= {"python": "3.12", "ref": "main"}


@dataclass(frozen=True)
class Oversized:
    make: Callable[[], str]
    answer: str
    quick: bool = True
    """It is small enough for the quick tests."""


def names(prefix, number):
    return json.dumps([f"{prefix}{n}" for n in range(number)])


def lines(template, number):
    return "".join(template.replace("#", str(n)) for n in range(number))


def repeated(item, number):
    return (f"{item}," * number)[:-1]


def _nightly(line):
    return adding("channels.nightly", line)


def _families(number, stem="gfx-card-"):
    return lines(f'[families.{stem}#]\nrunners = {{ linux = "r" }}\n', number)


def _refs(number):
    return changed('refs = ["release/2.14"]', f"refs = {names('r', number)}")


POLICIES = {
    "a 5,000-digit number": Oversized(
        lambda: _nightly(f"max_runs = {'9' * 5000}"), "limit of 1,000 characters"
    ),
    "a 900-digit hexadecimal": Oversized(
        lambda: _nightly(f"max_runs = 0x{'f' * 900}"), "max_runs: is beyond the limit"
    ),
    "a 40 KB dotted key": Oversized(lambda: POLICY + "a." * 20_000 + "a = 1\n", "of 16 parts"),
    "a 40 KB dotted header": Oversized(
        lambda: POLICY + "[" + '"a" . ' * 7000 + "a]\n", "of 16 parts"
    ),
    "a dotted key in a string": Oversized(
        lambda: POLICY + "x = '''\n" + "a." * 20_000 + "a = 1\n'''", "limit of 1,000 characters"
    ),
    "60,000 unknown keys": Oversized(
        lambda: POLICY + lines("key# = 1\n", 60_000), "20,000 keys and values"
    ),
    "9,000 unknown keys": Oversized(
        lambda: POLICY + lines("pyton# = 1\n", 9000), "(and at least 50 more)", quick=False
    ),
    "1,500 misspelt families": Oversized(
        lambda: _nightly(f"families = {names('gfx-crad-', 1500)}") + _families(1500),
        "unknown family 'gfx-crad-0'. Did you mean 'gfx-card-0'?",
        quick=False,
    ),
    "60 misspelt names that all look alike": Oversized(
        lambda: _nightly(f"families = {names('ab' * 48, 60)}") + _families(47, "aab" * 60),
        "unknown family",
        quick=False,
    ),
    "50,000 refs": Oversized(lambda: _refs(50_000), "20,000 keys and values"),
    "15,000 refs for two Pythons": Oversized(
        lambda: _refs(15_000), "limit of 20,000 cells", quick=False
    ),
    "500 refs for 1,000 families": Oversized(
        lambda: _refs(500) + _families(1000), "limit of 1,000,000", quick=False
    ),
    "1,000 onward channels": Oversized(
        lambda: POLICY + lines('[channels.c#]\nfrom = "nightly"\n', 1000), "the limit is 200"
    ),
    "1,001 paths": Oversized(lambda: _nightly(f"paths = {names('p', 1001)}"), "limit is 1,000"),
    "staging_days = 999999": Oversized(
        lambda: _nightly("staging_days = 999999"), "staging_days: is beyond the limit of 700,000"
    ),
    "a queue of 2,000 years": Oversized(
        lambda: _nightly("retry.queue_minutes = 1_100_000_000"), "queue_minutes: is beyond"
    ),
    "lists 10,000 deep": Oversized(
        lambda: POLICY + "x = " + "[" * 10_000 + "]" * 10_000, "nested too deeply"
    ),
}

CONFIGS = {
    "a 5,000-digit number": Oversized(lambda: f"version = {'9' * 5000}", "1,000 characters"),
    "a 40 KB dotted key": Oversized(lambda: "a." * 20_000 + "a = 1\n", "of 16 parts"),
    "60,000 unknown keys": Oversized(lambda: lines("key# = 1\n", 60_000), "20,000 keys"),
}


def _pip_report(entries):
    return f'{{"version": "1", "install": [{entries}]}}'


def _package(url="https://example.com/a-1-py3-none-any.whl"):
    return json.dumps({"download_info": {"url": url}, "metadata": {"name": "a", "version": "1"}})


PIP_REPORTS = {
    "60 MB of empty entries": Oversized(
        lambda: _pip_report(repeated("{}", 20 * MB)), "3,000,000 commas and brackets", quick=False
    ),
    "1,400,000 empty entries": Oversized(
        lambda: _pip_report(repeated("{}", 1_400_000)), "install.download_info", quick=False
    ),
    "60 MB of packages": Oversized(
        lambda: _pip_report(repeated(_package(), 510_000)), "the limit of", quick=False
    ),
    "490,000 packages": Oversized(
        lambda: _pip_report(repeated(_package(), 490_000)), "limit of 2000 packages", quick=False
    ),
    "a 60 MB URL": Oversized(
        lambda: _pip_report(_package("a" * 60 * MB)), "16384 characters", quick=False
    ),
}

_JOB = '{"id":#,"name":"a","status":"queued"},'
JOB_LISTS = {
    "350,000 empty pages": Oversized(
        lambda: '{"total_count":0,"jobs":[]}\n' * 350_000, "limit of 10,000 pages"
    ),
    "350,000 empty lists": Oversized(lambda: "[]" * 350_000, "limit of 10,000 pages"),
    "60 MB of empty jobs": Oversized(
        lambda: f"[{repeated('{}', 20 * MB)}]", "3,000,000 commas and brackets", quick=False
    ),
    "500,000 jobs": Oversized(
        lambda: f"[{lines(_JOB, 500_000)[:-1]}]", "limit of 50,000 jobs", quick=False
    ),
    "1,400,000 empty steps": Oversized(
        lambda: f'[{{"id":1,"name":"a","status":"queued","steps":[{repeated("{}", 1_400_000)}]}}]',
        "limit of 500,000 steps",
        quick=False,
    ),
}

JUNIT = {
    "30 MB deep": Oversized(lambda: "<testsuite>" + "<a>" * 10 * MB, "deeper than the limit"),
    "30 MB of suites": Oversized(
        lambda: "<testsuites>" + "<testsuite/>" * 2_500_000, "200,000 suites", quick=False
    ),
    "a 100 MB attribute": Oversized(
        lambda: f'<testsuite><testcase name="{"a" * 100 * MB}"/></testsuite>',
        "limit of 16 MiB",
        quick=False,
    ),
    "a 100 MB comment": Oversized(
        lambda: f"<testsuite><!--{'a' * 100 * MB}--></testsuite>", "limit of 16 MiB", quick=False
    ),
    "1,400,000 attributes": Oversized(
        lambda: f"<testsuite {lines('a#=`` ', 1_400_000).replace('`', chr(34))}/>",
        "10,000 names",
        quick=False,
    ),
    "3,000,000 kinds of element": Oversized(
        lambda: f"<testsuite>{lines('<a#/>', 3 * MB)}</testsuite>", "10,000 names", quick=False
    ),
}

_ROW = "2026-08-14,1,linux,3.12,release/2.14,test,gfx#,success\n"
HISTORIES = {
    "60 MB of empty lines": Oversized(
        lambda: HEADER + "\n" * 60 * MB, "limit of 500,000 lines", quick=False
    ),
    "a line of 60 MB": Oversized(lambda: HEADER + "," * 60 * MB, "this line passes", quick=False),
    "400,000 families": Oversized(
        lambda: HEADER + lines(_ROW, 400_000), "limit of 2,000 families", quick=False
    ),
    "a date with 100,000 spaces": Oversized(
        lambda: HEADER + _ROW.replace("-08", " " * 100_000), "is not a date"
    ),
    "120,000 combining marks": Oversized(
        lambda: HEADER + _ROW.replace("linux", "\u0301\u0316" * 60_000), "is not known here"
    ),
}


def _upload(key, value):
    return f'{json.dumps(UPLOAD)[:-1]}, "family": "a", "{key}": {value}}}'


ARTIFACTS = {
    "evidence of 1,300,000 empty entries": Oversized(
        lambda: _upload("installed", f"[{repeated('{}', 1_300_000)}]"), "400,000 commas"
    ),
    "evidence of 190,000 empty entries": Oversized(
        lambda: _upload("installed", f"[{repeated('{}', 190_000)}]"), "installed.0.project"
    ),
    "manifest of 390,000 numbers": Oversized(
        lambda: _upload("families", f"[{repeated('1', 390_000)}]"), "families.0"
    ),
}
