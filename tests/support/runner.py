"""Evaluates expressions, and runs single steps with bash. For whole workflows, see act.py."""

import asyncio
import json
import os
import re
import sys
import sysconfig
from pathlib import Path

from bot.sandbox.clients import isolated_environment

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TOKEN = re.compile(r"'[^']*'|&&|\|\||!(?!=)|\)\.\w+|[a-z][\w-]*(?:\.[\w-]+)+")
# Putting pip into a new environment takes seconds, and PYTHONPATH offers it anyway.
_PYTHON = f"""#!/bin/sh
if [ "$2" = venv ]; then set -- "$@" --without-pip; fi
exec "{sys.executable}" "$@"
"""
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}


def evaluate(expression, context):
    """An expression of this project's own examples. `context` maps dotted names to text."""

    def python(found):
        token = found[0]
        if token[0] == ")":
            return f")[{token[2:]!r}]"
        return token if token[0] == "'" else _OPERATORS.get(token) or repr(context.get(token, ""))

    functions = {"fromJSON": json.loads, "format": str.format, "cancelled": lambda: False}
    return eval(_TOKEN.sub(python, expression.strip(" ${}")).strip(), functions)


def expand(text, context):
    return _EXPRESSION.sub(lambda found: str(evaluate(found[1], context)), str(text))


class Runner:
    """One job's machine. This project's environment stands in for installing wheelgate and pytest.

    An upload goes to `run`.
    """

    def __init__(self, folder, run, context, *, index_url):
        self.run, self.context, self.log = run, dict(context), ""
        self.workspace, self.temp = folder / "work space", folder / "temp"
        self.workspace.mkdir(parents=True)
        self.temp.mkdir()
        (self.temp / "python").write_text(_PYTHON)
        (self.temp / "python").chmod(0o755)
        self.environ = {k: v for k, v in isolated_environment().items() if k[:4] != "AWS_"} | {
            "PATH": f"{self.temp}:{Path(sys.executable).parent}:{os.defpath}",
            "PYTHONPATH": sysconfig.get_path("purelib"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PIP_INDEX_URL": index_url,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
            "UV_INDEX_URL": index_url,
            "UV_NO_CONFIG": "1",
            "UV_NO_CACHE": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_ENV": str(self.temp / "variables"),
            "GITHUB_PATH": str(self.temp / "path"),
            "GITHUB_REPOSITORY": run.repo.full_name,
            "GITHUB_RUN_ID": str(run.id),
            "GITHUB_RUN_ATTEMPT": str(run.attempt),
        }

    def set(self, variables):
        expanded = self._expanded(variables)
        self.environ |= expanded
        self.context |= {f"env.{name}": value for name, value in expanded.items()}

    async def steps(self, steps):
        """Returns the conclusion of each step by its name."""
        conclusions = {}
        for step in steps:
            name = step.get("name") or step["uses"]
            failed = "failure" in conclusions.values()
            if not (evaluate(step["if"], self.context) if "if" in step else not failed):
                conclusions[name] = "skipped"
            elif "uses" in step or name == "Install wheelgate":
                self._action(step)
                conclusions[name] = "success"
            else:
                conclusions[name] = "failure" if await self._script(step) else "success"
        return conclusions

    def _expanded(self, table):
        return {name: expand(value, self.context) for name, value in (table or {}).items()}

    def _action(self, step):
        action, given = step.get("uses", "").partition("@")[0], self._expanded(step.get("with"))
        if not action:
            folder = self.temp / "wheelgate" / self.environ["VENV_BIN"]
            folder.mkdir(parents=True)
            (folder / "python").symlink_to(self.temp / "python")
        elif action == "actions/upload-artifact":
            path = self.workspace / given["path"]
            self.run.upload_artifact(given["name"], {path.name: path.read_bytes()})

    async def _script(self, step):
        output, paths, variables = (self.temp / name for name in ("output", "path", "variables"))
        for file in (output, paths, variables):
            file.write_text("")
        process = await asyncio.create_subprocess_exec(
            *("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]),
            cwd=self.workspace,
            env=self.environ | self._expanded(step.get("env")),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        self.log += (await process.communicate())[0].decode()
        for name, _, value in (line.partition("=") for line in output.read_text().splitlines()):
            self.context[f"steps.{step.get('id')}.outputs.{name}"] = value
        self.environ |= dict(line.split("=", 1) for line in variables.read_text().splitlines())
        for path in map(Path, paths.read_text().splitlines()):
            assert (path / "python").exists(), self.log
            self.environ["PATH"] = f"{path}:{self.environ['PATH']}"
        return process.returncode
