"""Issues, pull requests and merge groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.sandbox.shapes import issues as shapes
from bot.sandbox.state.comments import FakeComment, FakeReview

if TYPE_CHECKING:
    from bot.sandbox.state.checks import FakeCheck
    from bot.sandbox.state.git import FakeCommit, Files
    from bot.sandbox.state.repository import FakeRepo


@dataclass(eq=False, repr=False)
class FakeIssue:
    repo: FakeRepo
    author: str
    title: str
    body: str | None
    labels: list[str]

    is_pull = False

    def __post_init__(self) -> None:
        self.id = self.repo.github.next_id()
        self.number = len(self.repo.issues) + 1
        self.state = "open"
        self.comments: list[FakeComment] = []
        self.created_at = self.updated_at = self.repo.github.now()
        self.closed_at: int | None = None
        self.repo.issues[self.number] = self

    def comment(self, author: str, text: str) -> FakeComment:
        comment = FakeComment(self, author, text)
        self.comments.append(comment)
        self.updated_at = comment.created_at
        comment.announce("created", author)
        return comment

    def edit(
        self, *, title: str | None = None, body: str | None = None, user: str | None = None
    ) -> None:
        changes = {}
        for key, value in (("title", title), ("body", body)):
            if value is not None and value != getattr(self, key):
                changes[key] = {"from": getattr(self, key) or ""}
                setattr(self, key, value)
        if changes:
            self.announce("edited", user, changes=changes)

    def label(self, name: str, user: str | None = None) -> None:
        if name not in self.labels:
            self.labels.append(name)
            self.announce("labeled", user, label=shapes.label(self.repo, name))

    def unlabel(self, name: str, user: str | None = None) -> None:
        self.labels.remove(name)
        self.announce("unlabeled", user, label=shapes.label(self.repo, name))

    def close(self, user: str | None = None) -> None:
        if self.state == "open":
            self.state, self.closed_at = "closed", self.repo.github.now()
            self.announce("closed", user)

    def reopen(self, user: str | None = None) -> None:
        if self.state == "closed":
            self.state, self.closed_at = "open", None
            self.announce("reopened", user)

    def announce(self, action: str, sender: str | None, **extra: object) -> None:
        """Set the issue's `updated_at`. `FakePull` extends this to send a webhook."""
        self.updated_at = self.repo.github.now()


@dataclass(eq=False, repr=False)
class FakePull(FakeIssue):
    head_repository: FakeRepo
    branch: str
    base: str

    is_pull = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.base_commit = self.repo.head(self.base)
        self.merge_commit: FakeCommit | None = None
        self.reviews: list[FakeReview] = []
        self.head = self.head_repository.head(self.branch)
        self.repo.refs[f"refs/pull/{self.number}/head"] = self.head

    @property
    def head_sha(self) -> str:
        return self.head.sha

    @property
    def checks(self) -> list[FakeCheck]:
        """The newest check of each name on the head commit."""
        suite = self.repo.suites.get(self.head_sha)
        return suite.latest if suite else []

    @property
    def changes(self) -> dict[str, str]:
        return self.head.changes(self.head.merge_base(self.base_commit))

    def push(self, files: Files | None = None, *, author: str | None = None) -> str:
        return self.head_repository.push(self.branch, files, author=author or self.author)

    def start_review(self, author: str) -> FakeReview:
        self.reviews.append(FakeReview(self, author))
        return self.reviews[-1]

    def synchronize(self, commit: FakeCommit, sender: str) -> None:
        before, self.head = self.head, commit
        self.repo.refs[f"refs/pull/{self.number}/head"] = commit
        self.announce("synchronize", sender, before=before.sha, after=commit.sha)

    def merge(self, user: str = "octocat") -> str:
        """Squash-merge the pull request, and return the new commit's SHA."""
        self.merge_commit = self._squash(user)
        self.close(user)
        self.repo.move(f"refs/heads/{self.base}", self.merge_commit, user)
        return self.merge_commit.sha

    def enqueue(self, user: str = "octocat") -> MergeGroup:
        """Add the pull request to the merge queue."""
        group = MergeGroup(self, self.repo.head(self.base), self._squash(user))
        self.repo.move(group.ref, group.head, user)
        self.repo.emit(
            "merge_group", user, action="checks_requested", merge_group=shapes.merge_group(group)
        )
        return group

    def _squash(self, user: str) -> FakeCommit:
        files = {path: self.head.files.get(path) for path in self.changes}
        return self.repo.commit(self.repo.head(self.base), files, self.title, user)

    def announce(self, action: str, sender: str | None, **extra: object) -> None:
        super().announce(action, sender)
        self.repo.emit(
            "pull_request",
            sender or self.author,
            action=action,
            number=self.number,
            pull_request=shapes.pull(self),
            **extra,
        )


class MergeGroup:
    def __init__(self, pull: FakePull, base: FakeCommit, head: FakeCommit) -> None:
        self.pull = pull
        self.base = base
        self.head = head
        self.head_sha = head.sha
        self.ref = f"refs/heads/gh-readonly-queue/{pull.base}/pr-{pull.number}-{base.sha}"

    def destroy(self, reason: str = "dequeued", user: str = "octocat") -> None:
        repo, shape = self.pull.repo, shapes.merge_group(self)
        repo.delete_branch(self.ref.removeprefix("refs/heads/"), author=user)
        repo.emit("merge_group", user, action="destroyed", reason=reason, merge_group=shape)
