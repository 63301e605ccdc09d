"""Comments on issues and pull requests, their reactions, and reviews."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from bot.sandbox.shapes import issues as shapes

if TYPE_CHECKING:
    from bot.sandbox.state.issues import FakeIssue, FakePull

ReviewState = Literal["pending", "commented", "approved", "changes_requested", "dismissed"]


class FakeComment:
    def __init__(self, issue: FakeIssue, author: str, body: str) -> None:
        self.issue = issue
        self.id = issue.repo.github.next_id()
        self.author = author
        self.body = body
        self.created_at = self.updated_at = issue.repo.github.now()
        self.reaction_ids: dict[tuple[str, str], int] = {}

    def __repr__(self) -> str:
        return f"<Comment by {self.author}: {self.body!r}>"

    @property
    def reactions(self) -> list[str]:
        return [content for _, content in self.reaction_ids]

    def react(self, user: str, content: str) -> int:
        return self.reaction_ids.setdefault((user, content), self.issue.repo.github.next_id())

    def edit(self, body: str, user: str | None = None) -> None:
        before, self.body, self.updated_at = self.body, body, self.issue.repo.github.now()
        self.announce("edited", user or self.author, changes={"body": {"from": before}})

    def announce(self, action: str, sender: str, **extra: object) -> None:
        self.issue.repo.emit(
            "issue_comment",
            sender,
            action=action,
            issue=shapes.issue(self.issue),
            comment=shapes.comment(self),
            **extra,
        )


class FakeReview:
    """A review of a pull request's current head. It sends no webhook until it is submitted."""

    def __init__(self, pull: FakePull, author: str) -> None:
        self.pull = pull
        self.id = pull.repo.github.next_id()
        self.author = author
        self.commit = pull.head_sha
        self.state: ReviewState = "pending"
        self.body: str | None = None
        self.submitted_at: int | None = None
        self.comments: list[FakeReviewComment] = []

    def comment(self, text: str, *, reply_to: FakeReviewComment | None = None) -> FakeReviewComment:
        """Draft a comment on the first changed file, or a reply in another comment's thread."""
        self.comments.append(FakeReviewComment(self, text, reply_to))
        return self.comments[-1]

    def submit(self, body: str | None = None, state: ReviewState = "commented") -> None:
        self.body, self.state = body, state
        self.submitted_at = self.pull.updated_at = self.pull.repo.github.now()
        self.announce("submitted", self.author)
        for comment in self.comments:
            comment.updated_at = self.submitted_at
            comment.announce("created", self.author)

    def edit(self, body: str) -> None:
        before, self.body = self.body or "", body
        self.announce("edited", self.author, changes={"body": {"from": before}})

    def dismiss(self, user: str = "octocat") -> None:
        self.state = "dismissed"
        self.announce("dismissed", user)

    def announce(self, action: str, sender: str, **extra: object) -> None:
        self.pull.repo.emit(
            "pull_request_review",
            sender,
            action=action,
            review=shapes.review(self),
            pull_request=shapes.listed_pull(self.pull),
            **extra,
        )


class FakeReviewComment(FakeComment):
    def __init__(self, review: FakeReview, body: str, reply_to: FakeReviewComment | None) -> None:
        super().__init__(review.pull, review.author, body)
        self.review = review
        self.reply_to = reply_to
        self.commit: str = reply_to.commit if reply_to else review.commit
        self.path: str = reply_to.path if reply_to else min(review.pull.changes)

    def announce(self, action: str, sender: str, **extra: object) -> None:
        if self.review.state != "pending":
            self.issue.repo.emit(
                "pull_request_review_comment",
                sender,
                action=action,
                comment=shapes.review_comment(self),
                pull_request=shapes.listed_pull(self.review.pull),
                **extra,
            )
