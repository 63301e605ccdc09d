"""Data models for the content of a check run, and for pull requests and merge groups."""

from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field

from bot import markdown
from bot.model import Model

Markdown = Annotated[str, AfterValidator(markdown.fit)]
Line = Annotated[str, AfterValidator(lambda value: markdown.plain(value, 200))]


class Button(Model):
    label: str = Field(max_length=20)
    identifier: str = Field(max_length=20)
    description: str = Field(max_length=40)


class Annotation(Model):
    path: str
    line: int
    message: str


class CheckView(Model):
    """The content to show in a GitHub check run."""

    name: Line
    conclusion: Literal["success", "failure"] | None
    """None while in progress. Never `neutral` or `skipped`, which would not block a merge."""
    title: Line
    summary: Markdown
    text: Markdown = ""
    details_url: str | None = None
    buttons: tuple[Button, ...] = Field(default=(), max_length=3)
    annotations: tuple[Annotation, ...] = Field(default=(), max_length=50)


class Changes(Model):
    """The files that a pull request or merge group changes."""

    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    """The deleted paths, and the old paths of renamed files."""
    complete: bool = False
    """False if GitHub truncated the list of files, or refused to give it."""

    @property
    def paths(self) -> tuple[str, ...]:
        return self.written + self.removed


class Proposal(Model):
    """A pull request, or a merge group."""

    number: int | None
    """The pull request's number. None for a merge group."""
    sha: str
    repository: str
    """The repository of the head branch, in lower case. Empty for a fork that was deleted."""
    branch: str
    base: str
    fork: bool = False
    open: bool = True
    labels: tuple[str, ...] = ()
    author: str = ""
    title: str = ""
    body: str = ""
    updated_at: AwareDatetime | None = None
    changed_files: int | None = None
    changes: Changes = Changes()

    @property
    def event(self) -> str:
        return "merge_group" if self.number is None else "pull_request"
