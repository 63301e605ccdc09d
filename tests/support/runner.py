"""Enough of an Actions runner to run a workflow's own `run` steps, as written, with bash."""

import asyncio
import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from bot.sandbox.clients import isolated_environment

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TOKEN = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[a-z][\w-]*(?:\.[\w-]+)+")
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
        return token if token[0] == "'" else _OPERATORS.get(token) or repr(context.get(token, ""))

    functions = {"fromJSON": json.loads, "cancelled": lambda: False}
    return eval(_TOKEN.sub(python, expression.strip(" ${}")).strip(), functions)


def expand(text, context):
    return _EXPRESSION.sub(lambda found: str(evaluate(found[1], context)), str(text))


class Runner:
    """One job's machine. This project's environment stands in for installing wheelgate and pytest.

    A checkout copies `source`, an upload goes to `run`, and the AWS action gives `credentials`.
    """

    def __init__(self, folder, run, context, *, index_url, source=None, credentials=None):
        self.run, self.context, self.source = run, dict(context), source
        self.credentials, self.log = credentials, ""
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
            "AWS_EC2_METADATA_DISABLED": "true",
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_PATH": str(self.temp / "path"),
            "GITHUB_REPOSITORY": run.repo.full_name,
            "GITHUB_RUN_ID": str(run.id),
            "GITHUB_RUN_ATTEMPT": str(run.attempt),
        }

    def set(self, variables):
        self.environ |= self._expanded(variables)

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
        if action == "actions/checkout":
            shutil.copytree(self.source, self.workspace / given["path"])
            self.context[f"steps.{step.get('id')}.outputs.commit"] = self.run.repo.head().sha
        elif action == "actions/upload-artifact":
            path = self.workspace / given["path"]
            self.run.upload_artifact(given["name"], {path.name: path.read_bytes()})
        elif action == "aws-actions/configure-aws-credentials":
            self.environ |= self.credentials

    async def _script(self, step):
        output, paths = self.temp / "output", self.temp / "path"
        output.write_text("")
        paths.write_text("")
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
        for path in map(Path, paths.read_text().splitlines()):
            if path.name == "Scripts":  # Where Windows keeps what Linux keeps in bin.
                path.symlink_to("bin")
            assert (path / "python").exists(), self.log
            self.environ["PATH"] = f"{path}:{self.environ['PATH']}"
        return process.returncode
