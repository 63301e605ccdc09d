"""A check run as it should look."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from bot.model import Model
from bot.report import markdown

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
    name: Line
    conclusion: Literal["success", "failure"] | None
    """None while it is in progress. There is no third: GitHub lets `neutral` and `skipped` pass."""
    title: Line
    summary: Markdown
    text: Markdown = ""
    details_url: str | None = None
    buttons: tuple[Button, ...] = Field(default=(), max_length=3)
    annotations: tuple[Annotation, ...] = Field(default=(), max_length=50)
