"""Keys: each names one thing to bring up to date.

A key is stored as its kind and its fields, joined by colons, and its messages as JSON. Pending
work outlives a release, so neither form may change.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, ClassVar, dataclass_transform

READ = {"read": True}
"""The message that has a run read afresh."""
RECHECK = {"recheck": True}
"""The message that has open pull requests searched for pending checks."""
STARTED = {"started": True}
"""The message that tells a sweep of a server's start."""


def reconciling(repository: str, channel: str, *, full: bool = False) -> dict[str, Any]:
    """The message that has a channel's release store held against the database."""
    return {"repository": repository, "channel": channel, "full": full}


class Priority(IntEnum):
    COMMAND = 0
    RELEASE = 1
    ROUTINE = 2
    PRESUBMIT = 3


@dataclass_transform(frozen_default=True)
class Key:
    """Each subclass is a frozen dataclass. Only its last field may hold a colon."""

    kind: ClassVar[str]
    priority: ClassVar[Priority]

    def __init_subclass__(cls, kind: str = "", priority: Priority = Priority.ROUTINE) -> None:
        cls.kind, cls.priority = kind, priority
        dataclass(frozen=True)(cls)

    def __str__(self) -> str:
        return f"{self.kind}:{':'.join(map(str, vars(self).values()))}"


def parse_key(text: str, known: Iterable[type[Any]]) -> Key | None:
    """The key that a stored text stands for. None if it is of none of the known kinds."""
    kind, _, rest = text.partition(":")
    for each in known:
        if each.kind == kind:
            types: list[Any] = [field.type for field in fields(each)]
            parts = rest.split(":", len(types) - 1)
            key: Key = each(*(convert(part) for convert, part in zip(types, parts, strict=False)))
            return key
    return None


class SweepKey(Key, kind="sweep"):
    """The periodic look for whatever no event told of."""


class DeliveriesKey(Key, kind="deliveries"):
    """The webhooks that GitHub could not deliver."""


class SourceKey(Key, kind="source", priority=Priority.RELEASE):
    """A repository that was pushed to, served or not. Message: {"ref": branch or tag}."""

    repository: str


class ReleaseKey(Key, kind="release", priority=Priority.RELEASE):
    """A release store and its promotions. Message: `reconciling`."""

    store: str


class ReceiverKey(Key, kind="receiver"):
    """The events that wait for one receiver of the server's config."""

    name: str


class ServedKey(Key):
    """Work for one repository. It is dropped if that is no longer served."""

    repository: str


class RepositoryKey(ServedKey, kind="repository"):
    """Its policy, and the runs that no event told of."""


class DispatchKey(ServedKey, kind="dispatch", priority=Priority.RELEASE):
    """Its queued runs."""


class PullsKey(ServedKey, kind="pulls", priority=Priority.PRESUBMIT):
    """The pull requests and merge groups that no event told of. Messages: {}, or RECHECK."""


class CleanupKey(ServedKey, kind="cleanup"):
    """Its old staged builds."""


class ChannelKey(ServedKey, kind="channel", priority=Priority.RELEASE):
    """Whether to start builds. Message: {"ref": one that moved}."""

    channel: str


class RunKey(ServedKey, kind="run"):
    """Messages: {"job": a job as an event told it}, or READ."""

    run_id: int


class PickUpKey(ServedKey, kind="pick-up"):
    """Runs that a lost or restored database may have known. Message: {"run": a listed run}."""


class SuiteKey(ServedKey, kind="suite"):
    """The runs of a commit, one of whose check suites has ended."""

    sha: str


class CheckKey(ServedKey, kind="check", priority=Priority.RELEASE):
    """The check of a run that is not for a pull request."""

    build_id: str


class CommitKey(ServedKey, kind="commit", priority=Priority.PRESUBMIT):
    """The builds and checks of a pull request's or merge group's head.

    Messages: {"pull": a number}, {"queue": a merge queue's branch}, or READ.
    """

    sha: str


class PullKey(ServedKey, kind="pull", priority=Priority.PRESUBMIT):
    """Which commit is a pull request's head. Message: {"sha": the one that an event named}."""

    number: int


class CommandKey(ServedKey, kind="command", priority=Priority.COMMAND):
    """The comments of one issue, or the buttons of one commit. Message: {"call": a Call}."""

    issue_or_sha: str


class RetryKey(ServedKey, kind="retry"):
    build_id: str


class FollowUpKey(ServedKey, kind="follow-up", priority=Priority.RELEASE):
    build_id: str


class StagedKey(ServedKey, kind="staged"):
    """The staged files of a build whose tests still run."""

    build_id: str


class KnownGoodKey(ServedKey, kind="known-good"):
    """A channel's known-good indexes. Message: {"run": the id of one to look at}."""

    channel: str


class TrackingIssueKey(ServedKey, kind="tracking"):
    channel: str


class NewsKey(ServedKey, kind="news"):
    """What there is to announce of a channel, other than releases."""

    channel: str


class SigningKey(ServedKey, kind="signing"):
    """Its releases that have no signed summary yet."""
