"""JUnit files in a few words, and what they add up to."""

import io
from pathlib import Path

from bot.wheels.junit import parse_junit
from bot.wheels.report_model import TextStore
from bot.wheels.tries import merge_tries

SAMPLES = Path(__file__).parents[1] / "wheels/junit"
BODIES = {"pass": "", "fail": '<failure message="values differ"/>', "skip": "<skipped/>"}


def sample(name):
    return (SAMPLES / f"{name}.xml").read_text()


def _attributes(values):
    return "".join(f' {key}="{value}"' for key, value in values.items() if value is not None)


def case(result, name="conv", **attributes):
    attributes = {"classname": "Ops", "name": name} | attributes
    return f"<testcase{_attributes(attributes)}>{BODIES.get(result, result)}</testcase>"


def suite(*cases, at=None, **attributes):
    """`at` is the seconds of its timestamp, with a zone if it is to have one."""
    timestamp = None if at is None else f"2026-01-05T10:00:{at}"
    attributes = {"name": "pytest", "timestamp": timestamp} | attributes
    return f"<testsuite{_attributes(attributes)}>{''.join(cases)}</testsuite>"


def merged(*documents, **by_path):
    texts = TextStore(io.BytesIO())
    files = {f"retry{number}.xml": text for number, text in enumerate(documents)} | by_path
    reports = [
        parse_junit(io.BytesIO(text.encode()), path, path.rpartition("/")[0], texts)
        for path, text in files.items()
    ]
    return merge_tries(reports, texts)


def totals(results):
    """Tests, failed, skipped and flaky."""
    sums = (sum(getattr(r, key) for r in results.reports) for key in ("tests", "failed", "skipped"))
    return *sums, results.flaky_tests


def reasons(listed):
    return {each.name.rpartition("::")[2]: each.message for each in listed}
