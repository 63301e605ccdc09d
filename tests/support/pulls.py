"""Pull requests in the `world`, for tests as stories."""

import re
from dataclasses import dataclass

from bot.pulls.rollup_checks import ROLLUP_NAME
from tests.support.policies import POLICY

PRESUBMIT = (
    POLICY
    + """
[variables]
origin = "https://example.com/pytorch.git"

[workflows.presubmit]
file = "presubmit.yml"
platform = "linux"
build_job = "Build | py {python} | torch {ref}"
test_job = "Test | {family}"
packages = ["torch"]
owns = ["amd-torch-device-*"]
device_extra = "device-{device}"
allow_forks = true
build_minutes = 50
fork_inputs = { cache = "none" }

[workflows.presubmit.inputs]
families = "{families}"
torch_ref = "{ref}"
origin = "{origin}"
repository = "{head_repository}"
scripts = "{head_sha}"
cache = "shared"
build_id = "{id}"

[channels.presubmit]
on = ["pull_request"]
paths = ["build/**"]
workflows = ["presubmit"]
python = ["3.12"]
refs = ["release/2.14"]
families = ["gfx94X", "gfx1151"]
staging = "s3://wheels/presubmit/"
staging_url = "https://wheels.example.com/presubmit/"

[channels.costly]
on = ["pull_request"]
labels = ["build:nightly"]
workflows = ["presubmit"]
python = ["3.12"]
refs = ["nightly"]
families = ["gfx94X"]
"""
)
OBSERVED = PRESUBMIT.replace('on = ["pull_request"]\npaths', 'observe = ["pull_request"]\npaths')
CHANGE = {"build/wheels.py": "JOBS = 16\n"}
PEOPLE = {"tri": "triage", "dev": "write", "boss": "maintain"}


async def started(world, policy=PRESUBMIT):
    for login, role in PEOPLE.items():
        world.repo.add_collaborator(login, role)
    return await world.start(policy)


@dataclass
class Thread:
    """An issue or a pull request."""

    world: object
    issue: object

    @property
    def replies(self):
        bot = self.world.github.bot_login
        return [comment.body for comment in self.issue.comments if comment.author == bot]

    async def say(self, text, user="dev"):
        """Comment, and return the one reply, which comes with one reaction."""
        before, comment = len(self.replies), self.issue.comment(user, text)
        await self.world.settle()
        [reply] = self.replies[before:]
        assert comment.reactions == ["confused" if "**Refused.**" in reply else "+1"]
        return reply.partition("\n\n")[2]

    @property
    def sha(self):
        return self.issue.head_sha

    @property
    def check(self):
        return self.world.repo.check(ROLLUP_NAME, self.sha)

    @property
    def checks(self):
        return {check.name: check.conclusion for check in self.issue.checks}

    @property
    def runs(self):
        """Those that were dispatched for its head."""
        return [run for run in self.world.repo.runs if run.inputs.get("scripts") == self.sha]

    async def finish(self, failing=(), run=-1):
        await (await self.world.story(self.runs[run])).finish(failing)

    async def push(self, files=None):
        sha = self.issue.push(files)
        await self.world.settle()
        return sha


async def open_pull(world, files=CHANGE, author="dev", **options):
    pull = world.repo.open_pull(author, files, **options)
    await world.settle()
    return Thread(world, pull)


def open_issue(world, author="dev", **options):
    return Thread(world, world.repo.open_issue(author, **options))


def shown(check):
    """A check's Markdown, for a snapshot."""
    parts = [f"{check.name}: {check.conclusion}", *map(check.output.get, _PARTS)]
    parts += [f"[{button['label']}]" for button in check.actions]
    return steady("\n\n".join(filter(None, parts)))


_PARTS = ("title", "summary", "text")
_UNSTEADY = {
    r"\n\n<!-- wheelgate:runs \S+ -->": "",
    r"\]\(http[^)]*\)": "](URL)",
    r'https?://127\.0\.0\.1:\d+/[^\s`"]*': "URL",
    r"\b[0-9a-f]{40}\b": "SHA",
    r"(?<=eceipt `)[^`]+|\b\d+-[0-9a-f]{8}\b": "ID",
    r"(?<=`)[0-9a-f]{7}(?=`)|(?<=[cC]ommit )[0-9a-f]{7}\b|(?<=build )[0-9a-f]{7}\b": "SHORT",
    r"(?<=gpu1\.0a)\d+|\b\d{4,}\b": "N",
    r"\b\d+ s\b": "N s",
}


def steady(text):
    """Without what differs from one test run to the next."""
    for pattern, name in _UNSTEADY.items():
        text = re.sub(pattern, name, text)
    return text
