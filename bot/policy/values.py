"""Validated string types, such as names, refs and URLs, for policies, commands and inputs."""

import re
from collections.abc import Callable
from typing import Annotated

from croniter import croniter
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator

from bot.errors import BadInput
from bot.wheels.known_failures import is_too_broad


class BadValue(BadInput, ValueError):
    """An invalid value. It is also a ValueError, so that pydantic's validators can raise it."""


def _checker(pattern: str, kind: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if len(value) > 255 or not re.fullmatch(pattern, value, re.ASCII):
            raise BadValue(f"{value[:80]!r} is not {kind}.")
        return value

    return check


check_name = _checker(r"\w[\w.+-]*", "a name of letters, digits and . _ + -")
check_python = _checker(r"\d+\.\d+t?", "a Python version such as 3.12 or 3.13t")
check_repository = _checker(r"[\w.-]+/[\w.-]+", "a repository such as owner/name")
check_ref = _checker(r"(?!.*\.\.)\w[\w.+/-]*", "a ref of letters, digits and . _ + / -")
check_setting = _checker(r"\w[\w.+/:@=,-]*", "a value of letters, digits and . _ + / : @ = , -")
_check_address = _checker(r"https?://[^\s/]+(/\S*)?", "an http(s) URL")
_check_store = _checker(
    r"(?!.*/\.\.?(/|$))(s3://[a-z0-9][a-z0-9.-]*(/.*)?|file:///.+)",
    "a store such as s3://bucket/prefix/ or file:///directory/",
)
_check_file = _checker(r"[\w.-]+\.ya?ml", "a workflow's file name such as build.yml")
_check_issue = _checker(
    r"https?://[A-Za-z0-9][\w.:-]*/[\w./?=&%#+,;:~-]+",
    "an issue's URL such as https://github.com/owner/name/issues/12",
)


def _check_url(url: str) -> str:
    if re.match(r"\w+://[^/]*@", url):
        raise BadValue("a URL is shown in checks and on the dashboard, so it may hold no password.")
    return _check_address(url)


def _check_test(pattern: str) -> str:
    if not pattern or pattern != pattern.strip() or not pattern.isprintable():
        raise BadValue(
            f"{pattern[:80]!r} is empty, or has a space at an end or a hidden character."
        )
    if is_too_broad(pattern):
        raise BadValue(f"{pattern[:80]!r} could match every test. Name a test, class or module.")
    if re.match(r"[^:\[]*\.py::", pattern):
        raise BadValue(
            f"{pattern[:80]!r} is pytest's id. Write it as the JUnit report does: "
            "tests/test_a.py::TestB::test_c is tests.test_a.TestB::test_c."
        )
    return pattern


def _as_folder(url: str) -> str:
    return url.rstrip("/") + "/"


def _check_cron(value: str) -> str:
    if len(value.split()) != 5 or not croniter.is_valid(value):
        raise BadValue(f"{value!r} is not a cron schedule of five fields, such as '0 2 * * *'.")
    return value


def _check_versions(value: str) -> str:
    try:
        SpecifierSet(value)
    except InvalidSpecifier:
        raise BadValue(f"{value!r} is not a version range such as '>=2.11'.") from None
    return value


Name = Annotated[str, AfterValidator(check_name)]
Python = Annotated[str, AfterValidator(check_python)]
RepositorySlug = Annotated[str, AfterValidator(check_repository)]
Ref = Annotated[str, AfterValidator(check_ref)]
WorkflowFile = Annotated[str, AfterValidator(_check_file)]
Cron = Annotated[str, AfterValidator(_check_cron)]
Versions = Annotated[str, AfterValidator(_check_versions)]
TestPattern = Annotated[str, AfterValidator(_check_test)]
IssueUrl = Annotated[str, AfterValidator(_check_issue)]
IndexUrl = Annotated[str, AfterValidator(_check_url), AfterValidator(_as_folder)]
StoreUrl = Annotated[str, AfterValidator(_check_store), AfterValidator(_as_folder)]
