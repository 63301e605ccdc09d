"""Writes the pages beside this file from the code. From the repository's root: make docs"""

import json
import re
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path

from bot.config import RepositoryConfig
from bot.policy import automation, model, pulls
from handlers.cli.commands import COMMANDS
from handlers.cli.main import run

HERE = Path(__file__).parent
GENERATED = "`make docs` writes this page from the code."
TABLES = {
    "[sources.NAME]": model.Source,
    "[families.NAME]": model.Family,
    "[[exclude]]": model.Exclusion,
    "[[bypass]]": model.Bypass,
    "[[known_failure]]": model.KnownFailure,
    "[workflows.NAME]": model.Workflow,
    "[channels.NAME]": model.Channel,
    "[channels.NAME.retry]": automation.Retry,
    "[[channels.NAME.follow_ups]]": automation.FollowUp,
    "[commands]": pulls.Commands,
    "[readiness]": pulls.Readiness,
    "[repositories.NAME]": RepositoryConfig,
}


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def default_of(field):
    if field.is_required():
        return "required"
    shown = isinstance(field.default, int | str | tuple) and field.default not in ("", ())
    return f"`{json.dumps(field.default)}`" if shown else ""


def keys():
    yield "# Keys"
    yield "The last table is of the server's config, and the others of [the policy](../policy.md)."
    yield GENERATED
    for heading, fields in ((name, each.model_fields) for name, each in TABLES.items()):
        yield f"## `{heading}`"
        rows = (
            [f"`{field.alias or key}`", default_of(field), field.description]
            for key, field in fields.items()
        )
        yield table(["Key", "Default", "Meaning"], rows)


def flags_of(command):
    with redirect_stdout(StringIO()) as printed, suppress(SystemExit):
        run([command, "--help"])
    return re.findall(r"(?m)^  (--[\w-]+)", re.split("(?i)\noptions:", printed.getvalue())[1])


def commands():
    yield "# Commands"
    yield f"`wheelgate COMMAND --help` explains [a command](../cli.md) and its flags. {GENERATED}"
    rows = (
        [f"`{name}`", summary, " ".join(f"`{flag}`" for flag in flags_of(name))]
        for name, (_, summary) in COMMANDS.items()
    )
    yield table(["Command", "What it does", "Flags"], rows)


def pages():
    parts = {"keys.md": keys(), "commands.md": commands()}
    return {HERE / name: "\n\n".join(paragraphs) + "\n" for name, paragraphs in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
