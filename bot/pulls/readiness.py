"""Whether a pull request is ready for review. It has no bearing on any build."""

import re
from typing import NamedTuple

from bot.github.model import Proposal
from bot.policy.globs import selects
from bot.policy.pulls import Readiness
from bot.words import count, some

_TEMPLATE = re.compile(r"<!--.*?(?:-->|\Z)|^#{1,6}[ \t][^\n]*", re.DOTALL | re.MULTILINE)
_ISSUE = r"(?<!&)#\d+\b|\bGH-\d+\b|/issues/\d+\b"


class RuleResult(NamedTuple):
    rule: str
    passed: bool
    message: str


def is_exempt(rules: Readiness, pull: Proposal) -> bool:
    return pull.author.lower() in {author.lower() for author in rules.exempt_authors}


def check_rules(rules: Readiness, pull: Proposal) -> list[RuleResult]:
    """Check a pull request against each readiness rule that the policy enables.

    HTML comments and headings do not count as part of its description.
    """
    if pull.number is None or is_exempt(rules, pull):
        return []
    written = " ".join(_TEMPLATE.sub("", pull.body).split())
    found = []
    if rules.min_description:
        enough = len(written) >= rules.min_description
        advice = f" Say what changes and why, in at least {rules.min_description}."
        message = f"It has {count(len(written), 'character')}.{'' if enough else advice}"
        found.append(RuleResult("Description", enough, message))
    if rules.require_reference:
        found.append(_reference(rules, f"{pull.title}\n{written}"))
    if rules.forbidden_files:
        found.append(_files(rules, pull))
    return found


def _reference(rules: Readiness, text: str) -> RuleResult:
    tickets = [rf"\b{re.escape(prefix)}-\d+\b" for prefix in rules.ticket_prefixes]
    if reference := re.search("|".join([_ISSUE, *tickets]), text, re.IGNORECASE):
        return RuleResult("Reference", True, f"It refers to {reference[0]}.")
    examples = " or ".join(["#123", *(f"{prefix}-123" for prefix in rules.ticket_prefixes)])
    return RuleResult("Reference", False, f"Name the issue that this is for, such as {examples}.")


def _files(rules: Readiness, pull: Proposal) -> RuleResult:
    if forbidden := [path for path in pull.changes.written if selects(rules.forbidden_files, path)]:
        return RuleResult("Files", False, f"Take out {some(forbidden, 10)}.")
    if not pull.changes.complete:
        return RuleResult("Files", False, "GitHub does not list this many files. Split the change.")
    return RuleResult("Files", True, "None is forbidden.")
