"""Runs workflows on this machine with act, as the jobs of a run on the sandbox GitHub.

wheelgate's own Actions are the real ones. Each other action is a stand-in that asks this process
to do its work.
"""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer
from packaging.utils import parse_wheel_filename

from tests.support.examples import ROOT, tool

ACTION = f"acme/wheelgate@{'1' * 40}"
PYTHON = "{}.{}".format(*sys.version_info)
STAND_INS = {
    "actions/checkout": "ref path submodules sparse-checkout persist-credentials",
    "actions/setup-python": "python-version",
    "actions/upload-artifact": "name path if-no-files-found overwrite",
    "actions/download-artifact": "name path",
    "pypa/gh-action-pypi-publish": "packages-dir",
    "aws-actions/configure-aws-credentials": "role-to-assume aws-region",
}
"""With the inputs of each."""
_ASK = """curl -sS --fail-with-body "$STAND_INS/{}" --data-urlencode "given=$GIVEN" \
  --data-urlencode "workspace=$PWD" --data-urlencode "env=$GITHUB_ENV" \
  --data-urlencode "path=$GITHUB_PATH" --data-urlencode "output=$GITHUB_OUTPUT"
"""


def pythons():
    """The oldest and the newest Python that the job client runs on, by version."""
    found = (os.path.realpath(tool(f"python-{age}")) for age in ("oldest", "newest"))
    return {Path(each).name.removeprefix("python"): each for each in found}


def download(folder, *arguments):
    """Returns the wheels in a folder, once pip has fetched some into it."""
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    command += ["--disable-pip-version-check", f"--dest={folder}", *arguments]
    if subprocess.run(command, check=False).returncode:
        pytest.skip("no package index answers")
    return sorted(folder.glob("*.whl"))


def copy_wheelgate(folder):
    """What a runner has once it has downloaded the Action."""
    for name in ("bot", "handlers", "config"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    return folder


class Act:
    def __init__(self, folder, wheels):
        self.folder, self.url, self.run = folder, None, None
        self.wheels = list(wheels)
        """What the jobs' usual package index offers."""
        self.source = None
        """The folder that a checkout copies."""
        self.credentials = lambda role: {}
        """Gives the AWS variables of a role."""
        self.make_python = None
        """If set, it makes the job's Python in a folder, and returns what to put on PATH."""
        self.upload_to = None
        """The devpi that stands in for PyPI."""
        self.uploaded = {}
        """The files of each artifact."""
        self.log, self.checked_out, self.downloads = "", [], []

    @property
    def index_url(self):
        return f"{self.url}/simple/"

    async def play(
        self,
        run,
        files,
        workflow,
        *,
        inputs=None,
        variables=None,
        labels=(),
        job=None,
        tag=None,
        token="none",
        environ=None,
    ):
        """Run the workflow at this path of `files`, and report its jobs to `run`.

        `job` gives the sandbox's job for a name. By default one of that name is added.
        With `tag`, the event is the push of that tag.
        """
        self.run, home = run, self.folder / f"run-{run.id}-{run.attempt}"
        given = {"inputs": run.inputs if inputs is None else inputs}
        event = json.dumps({"ref": f"refs/tags/{tag}"} if tag else given)
        for name, text in (files | {"event.json": event}).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        settings = {
            "GITHUB_API_URL": run.repo.github.url,
            "GITHUB_REPOSITORY": run.repo.full_name,
            "GITHUB_RUN_ID": run.id,
            "GITHUB_RUN_ATTEMPT": run.attempt,
            "RUNNER_NAME": "runner-1",
            **(environ or {}),
        }
        process = await asyncio.create_subprocess_exec(
            *(tool("act"), "push" if tag else "workflow_dispatch", "--json", "-W", workflow),
            *("-e", "event.json", f"--secret=GITHUB_TOKEN={token}"),
            *("--action-offline-mode", "--no-cache-server", "--container-daemon-socket=-"),
            "--no-skip-checkout",
            *("--artifact-server-addr=127.0.0.1", "--cache-server-addr=127.0.0.1"),
            *(f"--platform={label}=-self-hosted" for label in ("ubuntu-latest", *labels)),
            *(f"--env={name}={value}" for name, value in settings.items()),
            *(f"--var={name}={value}" for name, value in (variables or {}).items()),
            *(f"--local-repository={each}" for each in self._actions(files, home)),
            cwd=home,
            env=self._environment(home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            limit=2**20,
        )
        titles = [yaml.safe_load(text)["name"] for name, text in files.items() if ".yml" in name]
        try:
            async with asyncio.timeout(600):
                await self._report(process.stdout, titles, job or run.add_job)
        finally:
            if process.returncode is None and not process.stdout.at_eof():
                process.terminate()
            await process.wait()
            print(self.log)

    def _environment(self, home):
        return {
            "PATH": os.defpath,
            "HOME": str(home),
            "TMPDIR": str(home),
            "ACT_DISABLE_VERSION_CHECK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "STAND_INS": self.url,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": self.index_url,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_COMPILE": "0",  # pip reads this 0 as "do not compile".
            "UV_INDEX_URL": self.index_url,
            "UV_NO_CONFIG": "1",
            "UV_PYTHON_DOWNLOADS": "never",
        }

    def _actions(self, files, home):
        """Yields REPOSITORY@REF=FOLDER for each action that is used, so that act fetches none."""
        texts = [*files.values(), (ROOT / "config/action/upload/action.yml").read_text()]
        for name, ref in set(re.findall(r"uses: ([\w-]+/[\w-]+)\S*@(\S+)", "".join(texts))):
            folder = home / "actions" / f"{name}@{ref}"
            if f"{name}@{ref}" == ACTION:
                copy_wheelgate(folder)
            else:
                folder.mkdir(parents=True)
                (folder / "action.yml").write_text(_stand_in(name))
            yield f"{name}@{ref}={folder}"

    async def _report(self, lines, titles, job_named):
        """Start and end the sandbox's jobs as act's log tells of them."""
        jobs, forgiven, clock = {}, set(), self.run.repo.github.clock
        async for line in lines:
            entry = json.loads(line) if line[:1] == b"{" else {"msg": line.decode(), "level": ""}
            key, step = entry.get("job", "").strip(), entry.get("step")
            is_error = entry["level"] in ("", "error") and "git repository" not in entry["msg"]
            if entry.get("raw_output") or is_error:
                self.log += f"[{key}] {entry['msg'].rstrip()}\n"
            if step and key not in jobs:
                clock.advance(1)
                jobs[key] = job_named(_job_name(key, titles)).start(), {}
            if entry["msg"].startswith("Failed but continue"):
                forgiven.add((key, step))
            if entry.get("stage") == "Main" and "stepResult" in entry and len(entry["stepID"]) == 1:
                name = f"Run {step}" if re.fullmatch(r"\S+@\S+", step) else step
                jobs[key][1][name] = "success" if (key, step) in forgiven else entry["stepResult"]
            if "jobResult" in entry and key in jobs:
                # act's own result is that of the whole matrix so far.
                job, steps = jobs[key]
                job.finish("failure" if "failure" in steps.values() else "success", steps=steps)

    async def _answer(self, request):
        form = dict(await request.post())
        step = SimpleNamespace(**{name: Path(form[name]) for name in form.keys() - {"given"}})
        work = getattr(self, f"_{request.match_info['action'].replace('-', '_')}")
        work(json.loads(form["given"]), step)
        return web.Response()

    def _checkout(self, given, step):
        shutil.copytree(self.source, step.workspace / given["path"], dirs_exist_ok=True)
        step.output.write_text(f"commit={self.run.repo.head().sha}\n")
        self.checked_out.append(given["ref"])

    def _setup_python(self, given, step):
        version = given["python-version"]
        if self.make_python:
            step.path.write_text(f"{self.make_python(step.workspace.with_name('python'))}\n")
            return
        python = os.path.realpath(sys.executable) if version == PYTHON else pythons()[version]
        folder = step.workspace.with_name(f"python{version}")
        folder.mkdir()
        (folder / "python").symlink_to(python)
        step.path.write_text(f"{folder}\n")

    def _upload_artifact(self, given, step):
        name, path = given["name"], step.workspace / given["path"]
        root, pattern = (path, "**/*") if path.is_dir() else (path.parent, path.name)
        files = {
            str(x.relative_to(root)): x.read_bytes() for x in root.glob(pattern) if x.is_file()
        }
        if not re.fullmatch(r'[^":<>|*?\\/\r\n]+', name):
            raise web.HTTPBadRequest(text=f"The artifact name {name!r} is not valid.")
        for earlier in [each for each in self.run.artifacts if each.name == name]:
            if given["overwrite"] != "true":
                raise web.HTTPConflict(text=f"The run has an artifact named {name} already.")
            self.run.artifacts.remove(earlier)
        self.run.upload_artifact(name, files)
        self.uploaded[name] = files

    def _download_artifact(self, given, step):
        for name in [given["name"]] if given["name"] else self.uploaded:
            folder = step.workspace / given["path"] / ("" if given["name"] else name)
            for file, data in self.uploaded[name].items():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_bytes(data)

    def _gh_action_pypi_publish(self, given, step):
        command = [tool("twine"), "upload", "--non-interactive", "--config-file", os.devnull]
        command += ["--repository-url", self.upload_to.upload_url, "-u", "root"]
        files = (step.workspace / given["packages-dir"]).iterdir()
        subprocess.run([*command, f"--password={self.upload_to.token}", *files], check=True)

    def _configure_aws_credentials(self, given, step):
        variables = self.credentials(given["role-to-assume"])
        step.env.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))

    async def _page(self, request):
        names = (each.name for each in self.wheels)
        project = request.match_info["project"]
        links = (f'<a href="{x}">{x}</a>' for x in names if parse_wheel_filename(x)[0] == project)
        return web.Response(text="".join(links), content_type="text/html")

    async def _file(self, request):
        self.downloads.append(request.match_info["project"])
        wheel = next(each for each in self.wheels if each.name == request.match_info["name"])
        return web.FileResponse(wheel)


def _stand_in(action):
    ask = {"id": "ask", "shell": "sh", "run": _ASK.format(action.partition("/")[2])}
    return yaml.dump(
        {
            "name": action,
            "inputs": {name: {"default": ""} for name in STAND_INS[action].split()},
            "outputs": {"commit": {"value": "${{ steps.ask.outputs.commit }}"}},
            "runs": {
                "using": "composite",
                "steps": [ask | {"env": {"GIVEN": "${{ toJSON(inputs) }}"}}],
            },
        }
    )


def _job_name(key, titles):
    """GitHub's name for a job that act calls WORKFLOW/JOB or CALLER/WORKFLOW/JOB."""
    parts = re.split(f"(?:^|/)(?:{'|'.join(map(re.escape, titles))})/", key)
    return " / ".join(re.sub(r"-\d+$", "", part) for part in parts if part)


@asynccontextmanager
async def open_act(folder, wheels):
    act, app = Act(folder, wheels), web.Application()
    app.router.add_post("/{action}", act._answer)
    app.router.add_get("/simple/{project}/", act._page)
    app.router.add_get("/simple/{project}/{name}", act._file)
    async with TestServer(app, host="127.0.0.1") as server:
        act.url = f"http://127.0.0.1:{server.port}"
        yield act
