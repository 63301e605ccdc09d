"""A sandbox repository: its refs, collaborators, workflows, runs, checks and issues."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from bot.sandbox.shapes import common
from bot.sandbox.shapes import git as shapes
from bot.sandbox.state.actions import FakeRun
from bot.sandbox.state.checks import FakeCheck, FakeSuite
from bot.sandbox.state.git import FakeCommit, Files
from bot.sandbox.state.issues import FakeIssue, FakePull
from bot.sandbox.state.workflows import FakeWorkflow, Inputs

if TYPE_CHECKING:
    from bot.sandbox.github import GitHub

ROLE_PERMISSIONS = {"admin": "admin", "maintain": "write", "write": "write"}


class FakeRepo:
    def __init__(self, github: GitHub, full_name: str, installed: bool) -> None:
        self.github = github
        self.id = github.next_id()
        self._register(full_name, installed)
        self.private = False
        self.default_branch = "main"
        self.created_at = github.now()
        self.parent: FakeRepo | None = None
        self.collaborators: dict[str, tuple[str, str]] = {}
        self.commits: dict[str, FakeCommit] = {}
        self.refs = {"refs/heads/main": self.commit(None, {}, "Start", self.owner)}
        self.workflows: dict[str, FakeWorkflow] = {}
        self.runs: list[FakeRun] = []
        self.lag: Callable[[], tuple[float, float]] | None = None
        """An optional callback that chooses each job's `status_lag` and `steps_lag` as it ends."""
        self.suites: dict[str, FakeSuite] = {}
        self.checks: list[FakeCheck] = []
        self.issues: dict[int, FakeIssue] = {}

    def _register(self, full_name: str, installed: bool) -> None:
        self.full_name, self.installed = full_name, installed
        self.owner, self.name = full_name.split("/")
        self.url = f"{self.github.url}/repos/{full_name}"
        self.html_url = f"{self.github.web_url}/{full_name}"
        self.github.repositories[full_name.lower()] = self
        if installed:
            self.github.installations.setdefault(self.owner, self.github.next_id())

    def rename(self, full_name: str, *, installed: bool = True) -> None:
        """Rename the repository, or transfer it if the owner changes.

        The old name redirects until another repository takes it.
        """
        old = self.full_name.lower()
        self.github.redirects[old] = self.github.repositories.pop(old)
        self._register(full_name, installed)

    def __repr__(self) -> str:
        return f"<Repository {self.full_name}>"

    @property
    def installation_id(self) -> int | None:
        if not self.installed:
            return None
        return self.github.installations.setdefault(self.owner, self.id)

    @property
    def pulls(self) -> list[FakePull]:
        return [issue for issue in self.issues.values() if isinstance(issue, FakePull)]

    def emit(self, event: str, sender: str, **payload: object) -> None:
        """Queue a webhook, if the App is installed here and subscribed to the event."""
        if self.installed and self.github.subscribed(event):
            self.github.webhooks.send(event, common.envelope(self, sender) | payload)

    def add_collaborator(
        self, login: str, role: str = "write", *, permission: str | None = None
    ) -> None:
        """Give a user a role. For a custom role, `permission` names the base role."""
        self.collaborators[login.lower()] = role, permission or ROLE_PERMISSIONS.get(role, "read")

    def access(self, login: str) -> tuple[str, str]:
        """A user's role name and permission."""
        if login.lower() == self.owner.lower():
            return "admin", "admin"
        stranger = ("", "none") if self.private else ("read", "read")
        return self.collaborators.get(login.lower(), stranger)

    def fork(self, owner: str) -> FakeRepo:
        """Return `owner`'s fork, made on first use. It shares this repository's commits."""
        name = f"{owner}/{self.name}"
        fork = self.github.repositories.get(name.lower())
        if fork is None:
            fork = self.github.add_repository(name, installed=False)
            fork.parent, fork.commits, fork.refs = self, self.commits, dict(self.refs)
        return fork

    def commit(
        self,
        parent: FakeCommit | None,
        files: Files,
        message: str,
        author: str,
        sha: str | None = None,
    ) -> FakeCommit:
        sha = sha or hashlib.sha1(str(self.github.next_id()).encode()).hexdigest()
        tree = {
            path: content.encode() if isinstance(content, str) else content
            for path, content in {**(parent.files if parent else {}), **files}.items()
            if content is not None
        }
        self.commits[sha] = FakeCommit(sha, parent, tree, message, author, self.github.now())
        return self.commits[sha]

    def named(self, ref: str) -> FakeCommit | None:
        """Look up the commit of a branch or tag, by its short or full name."""
        names = (prefix + ref for prefix in ("", "refs/", "refs/heads/", "refs/tags/"))
        return next((self.refs[name] for name in names if name in self.refs), None)

    def resolve(self, ref: str) -> FakeCommit | None:
        """Look up a commit by branch, tag or SHA."""
        return self.head() if ref == "HEAD" else self.named(ref) or self.commits.get(ref)

    def head(self, branch: str | None = None) -> FakeCommit:
        return self.refs[f"refs/heads/{branch or self.default_branch}"]

    def push(
        self, branch: str | None = None, files: Files | None = None, author: str = "octocat"
    ) -> str:
        """Add a commit and return its SHA. A new branch starts from the default one."""
        branch = branch or self.default_branch
        parent = self.refs.get(f"refs/heads/{branch}") or self.head()
        commit = self.commit(parent, files or {}, "Change files", author)
        self.move(f"refs/heads/{branch}", commit, author)
        return commit.sha

    def tag(self, name: str) -> None:
        """Push a tag on the default branch's head."""
        self.move(f"refs/tags/{name}", self.head(), "octocat")

    def delete_branch(self, branch: str, *, author: str = "octocat") -> None:
        ref = f"refs/heads/{branch}"
        self.emit("push", author, **shapes.push(self, ref, self.refs.pop(ref), None, author))

    def move(self, ref: str, commit: FakeCommit, author: str) -> None:
        """Point a full ref at a commit, send the push's webhooks, and update open pull requests."""
        before, self.refs[ref] = self.refs.get(ref), commit
        self.emit("push", author, **shapes.push(self, ref, before, commit, author))
        _, kind, name = ref.split("/", 2)
        if before is None:
            self.emit("create", author, **shapes.create(self, name, is_tag=kind == "tags"))
        if kind == "tags":
            return
        for pull in (self.parent or self).pulls:
            if pull.state == "open" and (pull.head_repository, pull.branch) == (self, name):
                pull.synchronize(commit, author)
        if commit.sha not in self.suites:
            self.suite(commit.sha, name).request(author)

    def suite(self, sha: str, branch: str | None = None) -> FakeSuite:
        """Return the App's check suite for a commit, creating it on first use.

        As on GitHub, a suite has a branch only if a push created it.
        """
        if sha not in self.suites:
            self.suites[sha] = FakeSuite(self, self.commits[sha], branch)
        return self.suites[sha]

    def check(self, name: str, sha: str | None = None) -> FakeCheck:
        """The newest check with this name."""
        for check in reversed(self.checks):
            if check.name == name and sha in (None, check.head_sha):
                return check
        raise LookupError(f"no check {name!r} among {[check.name for check in self.checks]}")

    def add_workflow(
        self, file: str, inputs: Inputs = (), *, run_name: str | None = None
    ) -> FakeWorkflow:
        """Add a workflow, and put its YAML on the default branch without a push."""
        workflow = FakeWorkflow(self, file, inputs, run_name)
        self.workflows[file] = workflow
        self.head().files[workflow.path] = workflow.source().encode()
        return workflow

    def start_run(
        self,
        file: str,
        *,
        event: str = "schedule",
        actor: str = "octocat",
        branch: str | None = None,
        head_repository: str | None = None,
        sha: str | None = None,
        inputs: Mapping[str, str] | None = None,
        title: str | None = None,
        run_id: int | None = None,
        at: float | None = None,
    ) -> FakeRun:
        """Start a run of a workflow file. A missing workflow, fork or commit is created."""
        workflow = self.workflows.get(file) or self.add_workflow(file)
        source = self.fork(head_repository.split("/")[0]) if head_repository else self
        branch = branch or self.default_branch
        commit = source.named(branch) or source.head()
        if sha:
            commit = self.commits.get(sha) or self.commit(commit, {}, "Change files", actor, sha)
        given = dict(inputs or {})
        run = FakeRun(
            workflow=workflow,
            id=run_id or self.github.next_id(),
            number=sum(run.workflow is workflow for run in self.runs) + 1,
            event=event,
            actor=actor,
            branch=branch,
            head_repository=source,
            commit=commit,
            inputs=given,
            title=title or workflow.title(given),
            created_at=self.github.now(at),
        )
        self.runs.append(run)
        run.announce("requested")
        return run

    def open_issue(
        self,
        author: str = "octocat",
        title: str = "An issue",
        *,
        body: str | None = None,
        labels: Iterable[str] = (),
    ) -> FakeIssue:
        return FakeIssue(self, author, title, body, list(labels))

    def open_pull(
        self,
        author: str = "octocat",
        files: Files | None = None,
        *,
        fork: bool = False,
        title: str = "Change files",
        body: str | None = None,
        labels: Iterable[str] = (),
        branch: str | None = None,
        base: str | None = None,
    ) -> FakePull:
        source = self.fork(author) if fork else self
        branch = branch or f"change-{len(self.issues) + 1}"
        parent = source.refs.get(f"refs/heads/{branch}") or self.head(base)
        commit = source.commit(parent, files or {}, title, author)
        source.move(f"refs/heads/{branch}", commit, author)
        pull = FakePull(
            self, author, title, body, list(labels), source, branch, base or self.default_branch
        )
        pull.announce("opened", author)
        return pull
