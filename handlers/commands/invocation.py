"""Works out which pull request, builds or channel a slash command refers to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from bot import markdown as md
from bot.builds.model import IN_FLIGHT, Build, RunRecord, verdict_of
from bot.builds.policies import InForce
from bot.errors import BadInput, Refused, suggest
from bot.github.model import Proposal
from bot.policy.model import Policy
from bot.policy.plan import pick
from bot.pulls.commits import COMMITS, ProposedCommit, builds_of, read_commit, roll_up, with_needs
from bot.pulls.heads import KnownPull
from bot.pulls.needs import pull_channels
from bot.pulls.rollup import Rollup
from bot.releases.model import Decision
from bot.work.context import Context
from handlers.commands.arguments import Arguments
from handlers.commands.call import Call

RECENT = timedelta(days=30)
"""How far back a command looks for a channel's builds. GitHub re-runs nothing older."""


@dataclass(frozen=True)
class Invocation:
    """One slash command that is being run: who gave it, where, and under which policy."""

    context: Context
    repository: str
    current: InForce
    call: Call
    request_id: str
    """A unique id for this command in its comment or button press. A retry keeps the same id."""
    pull: Proposal | None = None
    pull_history: KnownPull | None = None
    tracked: str | None = None
    """The channel, if the command was given on its tracking issue."""
    pressed: Sequence[RunRecord] | None = None
    """The builds that a pressed check button refers to. None for comments and pull requests."""

    @property
    def policy(self) -> Policy:
        return self.current.policy

    def decision(self, reason: str) -> Decision:
        call = self.call
        written = f"a {call.kind.replace('_', ' ')} on #{call.issue}"
        where = written if call.comment else "a check's button"
        reason = md.plain(reason) or f"Asked for by {where}."
        return Decision(actor=self.call.actor, reason=reason, at=self.context.now())

    def channel(self, arguments: Arguments) -> str:
        """Return the channel named in the arguments, or else that of the tracking issue."""
        if name := arguments.one("channel") or self.tracked:
            pick("channel", name, self.policy.channels)
            return name
        raise BadInput(f"Name a channel. {suggest('', self.policy.channels)}")

    def head(self, arguments: Arguments) -> Proposal | None:
        """Return the pull request that the command is about, if any.

        Raise Refused if it is closed, or if its head is no longer the commit that the author meant.
        """
        pull, history, named = self.pull, self.pull_history, arguments.one("commit")
        if pull is None or history is None or not self._is_about_pull(arguments):
            if named:
                raise BadInput("A commit can be named only for a pull request's own builds.")
            return None
        if not pull.open:
            raise Refused("This pull request is closed. Reopen it first.")
        again = f"Its head is now {pull.sha}. If you mean that commit, name it."
        meant = [head for head in history.heads if named and head.startswith(named)]
        if named and len(meant) > 1:
            raise Refused(f"{named} fits several commits of this pull request. Give all digits.")
        if named and meant != [pull.sha]:
            raise Refused(f"Commit {named} is not the head of this pull request. {again}")
        if named:
            return pull
        if reviewed := self.call.reviewed:
            if reviewed != pull.sha:
                raise Refused(
                    f"The review is of commit {reviewed[:7]}, and this pull request has moved. "
                    + again
                )
        elif self.call.at and history.head_since and history.head_since > self.call.at:
            raise Refused(f"This pull request moved after the comment was written. {again}")
        return pull

    async def commit(self, pull: Proposal) -> tuple[ProposedCommit, Rollup]:
        """Read a pull request's head commit and its builds' combined result, storing nothing."""
        context, repository = self.context, self.repository
        if not pull_channels(self.policy):
            raise Refused("No channel of the policy builds pull requests.")
        builds = await builds_of(context, repository, pull.sha)
        known = await context.db.notes.get(COMMITS, repository, pull.sha) or ProposedCommit()
        commit = await read_commit(context, repository, pull.sha, known, [{"pull": pull.number}])
        if not commit.live:
            raise Refused(f"Commit {pull.sha[:7]} is no longer the head of this pull request.")
        commit = await with_needs(context, commit, self.current, builds)
        return commit, roll_up(pull.sha, commit, self.policy, builds)

    async def builds(self, arguments: Arguments) -> tuple[str, list[RunRecord]]:
        """Return the command's subject, such as "run 42", and the latest builds that match it."""
        channel = arguments.one("channel")
        if self.pressed is not None:
            subject, found = f"commit {(self.call.sha or '')[:7]}", list(self.pressed)
        elif run := arguments.one("run"):
            subject, found = f"run {run}", [await self._of_run(int(run))]
        elif pull := self.head(arguments):
            _, rollup = await self.commit(pull)
            found = [part.build for part in rollup.parts if part.build]
            found += [build for build, _ in rollup.extras]
            subject = f"commit {pull.sha[:7]}"
        else:
            channel = self.channel(arguments)
            subject, found = f"channel {channel}", await self._of_channel(channel)
        return subject, [b for b in found if self._fits(b, arguments, channel)]

    def _is_about_pull(self, arguments: Arguments) -> bool:
        """Tell if the command is about the pull request, and not a run or a release channel."""
        channel = arguments.one("channel")
        return not arguments.one("run") and (not channel or channel in pull_channels(self.policy))

    def _fits(self, build: RunRecord, arguments: Arguments, channel: str | None) -> bool:
        workflow, verdict = self.policy.workflows.get(build.workflow), verdict_of(build)
        cells = [judged.cell for judged in verdict.cells] if verdict else build.cells
        asked = {key: arguments.all(key) for key in ("python", "ref", "platform")} | arguments.axes
        has = {key: {cell.values.get(key) for cell in cells} for key in asked}
        has["platform"] = set(workflow.platforms if workflow else ())
        narrowed = (has[key] & set(values) for key, values in asked.items() if values)
        return channel in (None, build.channel) and all(narrowed)

    async def _of_run(self, run_id: int) -> RunRecord:
        """Return the stored record of a run, and raise Refused if there is none.

        An unknown run is not tracked on demand, since that could release it.
        """
        if build := await self.context.db.runs.first(repository=self.repository, run_id=run_id):
            return build
        raise Refused(
            f"wheelgate follows no run {run_id}. It follows those that a channel has dispatched "
            "or observed since its first start."
        )

    async def _of_channel(self, channel: str) -> list[RunRecord]:
        since = self.context.now() - RECENT
        found = await self.context.db.runs.find(
            repository=self.repository,
            channel=channel,
            commit=None,
            follows=None,
            since=since,
            limit=500,
        )
        newest: dict[object, RunRecord] = {}
        for build in found:
            unfinished = build.state in ("queued", *IN_FLIGHT)
            key = (build.workflow, build.cells, isinstance(build, Build) and build.request.custom)
            newest.setdefault(build.id if unfinished and key in newest else key, build)
        return list(newest.values())
