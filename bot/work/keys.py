"""Work-queue keys. Each names one piece of background work, such as tracking one workflow run.

A key is stored as its kind and its fields, joined by colons. The messages sent to a key are stored
as JSON. Pending work must survive an upgrade of wheelgate, so neither format may change.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, ClassVar, dataclass_transform

READ = {"read": True}
"""A work-queue message: fetch the workflow run or the commit from GitHub again."""
RECHECK = {"recheck": True}
"""A work-queue message: search the open pull requests for checks that are still pending."""
STARTED = {"started": True}
"""A work-queue message for the periodic sweep: the server has just started."""


def reconciling(repository: str, channel: str, *, full: bool = False) -> dict[str, Any]:
    """Build the work-queue message that asks to reconcile a release store with the database."""
    return {"repository": repository, "channel": channel, "full": full}


class Priority(IntEnum):
    COMMAND = 0
    RELEASE = 1
    ROUTINE = 2
    PRESUBMIT = 3


@dataclass_transform(frozen_default=True)
class Key:
    """The base of work-queue keys, which are frozen dataclasses.

    Only the last field may contain `:`, since colons separate the fields when a key is stored.
    """

    kind: ClassVar[str]
    priority: ClassVar[Priority]

    def __init_subclass__(cls, kind: str = "", priority: Priority = Priority.ROUTINE) -> None:
        cls.kind, cls.priority = kind, priority
        dataclass(frozen=True)(cls)

    def __str__(self) -> str:
        return f"{self.kind}:{':'.join(map(str, vars(self).values()))}"


def parse_key(text: str, known: Iterable[type[Any]]) -> Key | None:
    """Parse a stored work-queue key. Returns None if no class in `known` has its kind."""
    kind, _, rest = text.partition(":")
    for cls in known:
        if cls.kind == kind:
            types: list[Any] = [field.type for field in fields(cls)]
            parts = rest.split(":", len(types) - 1)
            key: Key = cls(*(convert(part) for convert, part in zip(types, parts, strict=False)))
            return key
    return None


class SweepKey(Key, kind="sweep"):
    """Work-queue key for the periodic sweep, which finds changes that no webhook reported."""


class DeliveriesKey(Key, kind="deliveries"):
    """Work-queue key for recovering the webhooks that GitHub could not deliver."""


class SourceKey(Key, kind="source", priority=Priority.RELEASE):
    """Work-queue key for telling channels about a push to a repository that they build from.

    The repository need not be in the server's config. Message: {"ref": the pushed branch or tag}.
    """

    repository: str


class ReleaseKey(Key, kind="release", priority=Priority.RELEASE):
    """Work-queue key for a release store's promotions and retention. Message: see `reconciling`."""

    store: str


class ReceiverKey(Key, kind="receiver"):
    """Work-queue key for sending pending announcements to one webhook or Slack receiver."""

    name: str


class ServedKey(Key):
    """The base of work-queue keys for one repository in the server's config.

    Pending work is dropped if the repository is removed from the config.
    """

    repository: str


class RepositoryKey(ServedKey, kind="repository"):
    """Work-queue key for reloading a repository's policy and finding runs that were missed."""


class DispatchKey(ServedKey, kind="dispatch", priority=Priority.RELEASE):
    """Work-queue key for dispatching a repository's queued workflow runs."""


class PullsKey(ServedKey, kind="pulls", priority=Priority.PRESUBMIT):
    """Work-queue key for finding pull requests and merge groups that no webhook reported.

    Messages: {}, or RECHECK to look for pending checks too.
    """


class CleanupKey(ServedKey, kind="cleanup"):
    """Work-queue key for deleting a repository's old staged builds."""


class ChannelKey(ServedKey, kind="channel", priority=Priority.RELEASE):
    """Work-queue key for starting a channel's due builds. Message: {"ref": a ref that moved}."""

    channel: str


class RunKey(ServedKey, kind="run"):
    """Work-queue key for tracking one workflow run. Messages: {"job": a webhook's job}, or READ."""

    run_id: int


class PickUpKey(ServedKey, kind="pick-up"):
    """Work-queue key for rebuilding stored runs from GitHub after the database was lost.

    Message: {"run": a workflow run as GitHub lists it}.
    """


class SuiteKey(ServedKey, kind="suite"):
    """Work-queue key for refreshing a commit's runs after one of its check suites has ended."""

    sha: str


class CheckKey(ServedKey, kind="check", priority=Priority.RELEASE):
    """Work-queue key for writing the GitHub check of a run that is not for a pull request."""

    build_id: str


class CommitKey(ServedKey, kind="commit", priority=Priority.PRESUBMIT):
    """Work-queue key for the builds and checks of a pull request's or merge group's head commit.

    Messages: {"pull": the pull request's number}, {"queue": the merge group's branch}, or READ.
    """

    sha: str


class PullKey(ServedKey, kind="pull", priority=Priority.PRESUBMIT):
    """Work-queue key for tracking which commit is a pull request's head.

    Message: {"sha": the commit that a webhook named}.
    """

    number: int


class CommandKey(ServedKey, kind="command", priority=Priority.COMMAND):
    """Work-queue key for running an issue's slash commands, or the buttons of a commit's checks.

    Message: {"call": the command, as a `Call`}.
    """

    issue_or_sha: str


class RetryKey(ServedKey, kind="retry"):
    build_id: str


class FollowUpKey(ServedKey, kind="follow-up", priority=Priority.RELEASE):
    build_id: str


class StagedKey(ServedKey, kind="staged"):
    """Work-queue key for verifying and copying a build's staged files while its tests still run."""

    build_id: str


class KnownGoodKey(ServedKey, kind="known-good"):
    """Work-queue key for updating a channel's known-good indexes. Message: {"run": a run's id}."""

    channel: str


class TrackingIssueKey(ServedKey, kind="tracking"):
    channel: str


class NewsKey(ServedKey, kind="news"):
    """Work-queue key for announcing a channel's yanks, holds, blocked runs and staleness."""

    channel: str


class SigningKey(ServedKey, kind="signing"):
    """Work-queue key for signing a repository's unsigned releases."""
