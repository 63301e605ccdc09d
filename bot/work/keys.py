"""Work keys. Each names one thing to reconcile, such as a run or a release store.

A key is stored as its kind and its fields, joined by colons, and its messages as JSON. Pending work
outlives a release, so neither form may change.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, ClassVar, dataclass_transform

READ = {"read": True}
"""A message that asks for the key's run or commit to be read from GitHub again."""
RECHECK = {"recheck": True}
"""A message that asks for open pull requests to be searched for pending checks."""
STARTED = {"started": True}
"""A message that tells a sweep that the server has just started."""


def reconciling(repository: str, channel: str, *, full: bool = False) -> dict[str, Any]:
    """Build the message that asks to reconcile a channel's release store with the database."""
    return {"repository": repository, "channel": channel, "full": full}


class Priority(IntEnum):
    COMMAND = 0
    RELEASE = 1
    ROUTINE = 2
    PRESUBMIT = 3


@dataclass_transform(frozen_default=True)
class Key:
    """The base of all keys. Subclasses are frozen dataclasses; only the last field may hold `:`."""

    kind: ClassVar[str]
    priority: ClassVar[Priority]

    def __init_subclass__(cls, kind: str = "", priority: Priority = Priority.ROUTINE) -> None:
        cls.kind, cls.priority = kind, priority
        dataclass(frozen=True)(cls)

    def __str__(self) -> str:
        return f"{self.kind}:{':'.join(map(str, vars(self).values()))}"


def parse_key(text: str, known: Iterable[type[Any]]) -> Key | None:
    """Parse a key's stored form. Returns None if its kind is not among the known ones."""
    kind, _, rest = text.partition(":")
    for cls in known:
        if cls.kind == kind:
            types: list[Any] = [field.type for field in fields(cls)]
            parts = rest.split(":", len(types) - 1)
            key: Key = cls(*(convert(part) for convert, part in zip(types, parts, strict=False)))
            return key
    return None


class SweepKey(Key, kind="sweep"):
    """Run the periodic sweep, which finds the changes that no webhook reported."""


class DeliveriesKey(Key, kind="deliveries"):
    """Recover the webhooks that GitHub could not deliver."""


class SourceKey(Key, kind="source", priority=Priority.RELEASE):
    """Pass a push, to any repository, on to its channels. Message: {"ref": branch or tag}."""

    repository: str


class ReleaseKey(Key, kind="release", priority=Priority.RELEASE):
    """Run a release store's promotions and retention. Message: see `reconciling`."""

    store: str


class ReceiverKey(Key, kind="receiver"):
    """Deliver the announcements that wait for one receiver in the server's config."""

    name: str


class ServedKey(Key):
    """The base of keys for one repository. Their work is dropped if it is no longer served."""

    repository: str


class RepositoryKey(ServedKey, kind="repository"):
    """Read a repository's policy again, and look for runs that no webhook reported."""


class DispatchKey(ServedKey, kind="dispatch", priority=Priority.RELEASE):
    """Dispatch a repository's queued runs."""


class PullsKey(ServedKey, kind="pulls", priority=Priority.PRESUBMIT):
    """Find pull requests and merge groups that no webhook reported. Messages: {}, or RECHECK."""


class CleanupKey(ServedKey, kind="cleanup"):
    """Delete a repository's old staged builds."""


class ChannelKey(ServedKey, kind="channel", priority=Priority.RELEASE):
    """Start the builds that are due in a channel. Message: {"ref": a ref that moved}."""

    channel: str


class RunKey(ServedKey, kind="run"):
    """Track one workflow run. Messages: {"job": a job from a webhook}, or READ."""

    run_id: int


class PickUpKey(ServedKey, kind="pick-up"):
    """Restore the runs that a lost database knew. Message: {"run": a run as GitHub lists it}."""


class SuiteKey(ServedKey, kind="suite"):
    """Catch up on a commit's runs, after one of its check suites has ended."""

    sha: str


class CheckKey(ServedKey, kind="check", priority=Priority.RELEASE):
    """Write the check of a run that is not for a pull request."""

    build_id: str


class CommitKey(ServedKey, kind="commit", priority=Priority.PRESUBMIT):
    """Update the builds and checks of a pull request's or merge group's head commit.

    Messages: {"pull": a number}, {"queue": a merge queue's branch}, or READ.
    """

    sha: str


class PullKey(ServedKey, kind="pull", priority=Priority.PRESUBMIT):
    """Follow a pull request's head. Message: {"sha": the commit that a webhook named}."""

    number: int


class CommandKey(ServedKey, kind="command", priority=Priority.COMMAND):
    """Run the slash commands of an issue, or the buttons of a commit. Message: {"call": a Call}."""

    issue_or_sha: str


class RetryKey(ServedKey, kind="retry"):
    build_id: str


class FollowUpKey(ServedKey, kind="follow-up", priority=Priority.RELEASE):
    build_id: str


class StagedKey(ServedKey, kind="staged"):
    """Check and copy a build's staged files ahead of its release, while its tests run."""

    build_id: str


class KnownGoodKey(ServedKey, kind="known-good"):
    """Update a channel's known-good indexes. Message: {"run": the id of a run to consider}."""

    channel: str


class TrackingIssueKey(ServedKey, kind="tracking"):
    channel: str


class NewsKey(ServedKey, kind="news"):
    """Find a channel's yanks, holds, blocked runs and staleness, and announce them."""

    channel: str


class SigningKey(ServedKey, kind="signing"):
    """Sign a repository's releases that have no signed summary yet."""
