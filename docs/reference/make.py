"""Writes the pages beside this file from the code. From the repository's root: make docs"""

import ast
import inspect
import json
import re
import tomllib
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path

import yaml
from prometheus_client.metrics import MetricWrapperBase

import bot.metrics
import handlers.web.metrics
from bot.config import RepositoryConfig
from bot.policy import automation, model, pulls
from bot.releases.model import Repair, RetentionReport
from bot.status.board import Blocker
from bot.status.gaps import Gap
from handlers.cli.commands import COMMANDS
from handlers.cli.main import run
from handlers.commands.table import overview

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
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
    yield "`wheelgate COMMAND --help` explains [a command](../commands.md) and its flags."
    yield GENERATED
    rows = (
        [f"`{name}`", summary, " ".join(f"`{flag}`" for flag in flags_of(name))]
        for name, (_, summary) in COMMANDS.items()
    )
    yield table(["Command", "What it does", "Flags"], rows)
    yield "## Slash commands"
    yield overview(pulls.Commands())
    for action in ("config/action", "config/action/stage"):
        yield f"## Inputs of `{action}`"
        inputs = yaml.safe_load((ROOT / action / "action.yml").read_text())["inputs"]
        rows = ([f"`{name}`", each["description"]] for name, each in inputs.items())
        yield table(["Input", "Meaning"], rows)


def metrics():
    yield "# Metrics"
    yield f"`GET /metrics` serves these in Prometheus's format. {GENERATED}"
    yield "## Of one process"
    rows = (
        [
            f"`{each._name}{'_total' if each._type == 'counter' else ''}`",
            each._type,
            " ".join(f"`{label}`" for label in each._labelnames),
            each._documentation,
        ]
        for each in vars(bot.metrics).values()
        if isinstance(each, MetricWrapperBase)
    )
    yield table(["Metric", "Type", "Labels", "Meaning"], rows)
    yield "## Read from the database"
    gauges = re.findall(r'"(\w+)": \(\s*"([^"]+)"', inspect.getsource(handlers.web.metrics))
    yield table(["Gauge", "Meaning"], ([f"`wheelgate_{name}`", text] for name, text in gauges))


def status():
    yield "# Objects in status.json"
    yield f"[The manual](../dashboard.md#statusjson) has the other fields. {GENERATED}"
    kinds = {
        "blockers": Blocker,
        "policy_lacks": Gap,
        "repairs": Repair,
        "retention": RetentionReport,
    }
    for name, kind in kinds.items():
        yield f"## `{name}`"
        pattern = r'(?m)^    (\w+): ([^=\n]+?)(?: = .*)?\n(?:    """(.*)""")?'
        fields = re.findall(pattern, inspect.getsource(kind))
        rows = ([f"`{key}`", f"`{hint}`".replace("|", "or"), note] for key, hint, note in fields)
        yield table(["Field", "Type", "Note"], rows)


def summary_of(package):
    text = ast.get_docstring(ast.parse((ROOT / package / "__init__.py").read_text()))
    line = text.splitlines()[0].removeprefix("Internal: ")
    return line[0].upper() + line[1:]


def tree():
    yield "# The tree"
    yield f"The packages of [the architecture](../architecture.md), top layer first. {GENERATED}"
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    [layers] = (each["layers"] for each in settings["contracts"] if "layers" in each)
    packages = [name.replace(".", "/") for name in re.findall(r"[\w.]+", " ".join(layers))]
    packages[1:1] = sorted(
        f"handlers/{each.parent.name}" for each in ROOT.glob("handlers/*/__init__.py")
    )
    yield table(["Folder", "Subject"], ([f"`{name}`", summary_of(name)] for name in packages))


def pages():
    writers = (keys, commands, metrics, status, tree)
    return {HERE / f"{write.__name__}.md": "\n\n".join(write()) + "\n" for write in writers}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
