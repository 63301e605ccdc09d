"""Comments and their reactions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bot.sandbox.shapes import issues as shapes

if TYPE_CHECKING:
    from bot.sandbox.state.issues import FakeIssue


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
