"""The policy file. Each docstring here is the key's description in the JSON Schema."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, StrictBool, Tag

from bot.document import Table
from bot.policy.automation import FollowUp, Retry
from bot.policy.legs import TestMatrix
from bot.policy.pulls import Commands, Readiness
from bot.policy.values import (
    Cron,
    IndexUrl,
    Name,
    Python,
    Ref,
    RepositorySlug,
    StoreUrl,
    Versions,
    WorkflowFile,
)
from bot.wheels.layout import Destination


class Source(Table):
    """A repository whose refs are built."""

    repository: RepositorySlug
    """Its owner/name."""
    refs: tuple[str, ...] = Field(min_length=1)
    """Branches or tags. `{version}` stands for a version, `*` for any text."""
    versions: Versions = ""
    """The range that `{version}` must lie in."""


class Newest(Table):
    """The newest version of a project on a package index."""

    newest: Name
    """The project."""
    index: IndexUrl
    """The index's URL."""


Variable = Annotated[
    Annotated[str, Tag("[text]")] | Annotated[Newest, Tag("[table]")],
    Discriminator(lambda value: "[table]" if isinstance(value, dict | Newest) else "[text]"),
]
Bypass = Annotated[
    Annotated[StrictBool, Tag("[flag]")] | Annotated[tuple[Name, ...], Tag("[list]")],
    Discriminator(lambda value: "[list]" if isinstance(value, list | tuple) else "[flag]"),
]


class Family(Table):
    """A group of chips that are built and tested together."""

    devices: tuple[Name, ...] = ()
    """Its chips, for `device_extra`."""
    runners: dict[Name, str]
    """The platforms that it is built on, each with its test runner, or "" for none."""
    bypass_tests_for_releases: Bypass = False
    """Lets it ship untested: true, or a list of platforms."""

    def may_bypass(self, platform: str) -> bool:
        bypass = self.bypass_tests_for_releases
        return bypass if isinstance(bypass, bool) else platform in bypass


class Exclusion(Table):
    """Combinations that are not built. A key that is left out matches everything."""

    families: tuple[Name, ...] = ()
    """The families to leave out."""
    refs: tuple[str, ...] = ()
    """For these refs; `*` stands for any text."""
    platforms: tuple[Name, ...] = ()
    """On these platforms."""
    python: tuple[Python, ...] = ()
    """For these Python versions."""


class Workflow(Table):
    """A GitHub Actions workflow that builds and tests in one run."""

    file: WorkflowFile
    """Its name in .github/workflows."""
    platform: Name
    """The platform that it builds for."""
    build_job: str = Field(min_length=1)
    """The build job's name. With `{family}`, each family has a build of its own."""
    test_job: str = Field(min_length=1)
    """A test job's name. It must hold `{family}`, and each key of `test_matrix`."""
    test_matrix: TestMatrix = ()
    """The legs of each target: a table of lists, or a list of such tables."""
    test_steps: tuple[str, ...] = ()
    """Steps of a test job that must succeed; `*` stands for any text."""
    require_evidence: StrictBool = False
    """Each test job must upload evidence. Evidence that exists counts either way."""
    must_install: tuple[Name, ...] = ()
    """Staged projects that every target must have installed. It needs evidence."""
    min_tests: int | None = Field(default=None, ge=1, strict=True)
    """The fewest tests that must run on a target. It needs evidence."""
    max_skipped: float | None = Field(default=None, ge=0, le=1, strict=True)
    """The largest share of a target's tests that may be skipped, from 0 to 1. It needs evidence."""
    fan_out: StrictBool = False
    """One run holds many cells. Such a workflow is observed, not dispatched."""
    packages: tuple[Name, ...] = ()
    """Projects that every build must hold. The first is the one that users install."""
    owns: tuple[str, ...] = ()
    """Further projects that a build may hold; `*` stands for any text."""
    device_extra: str | None = None
    """The extra that the first package must offer for each `{device}` built."""
    keep_released: tuple[str, ...] = ()
    """Projects whose released file stays when a build makes other bytes under its name."""
    external: tuple[str, ...] = ()
    """Pinned projects that users get from another index, so no promotion waits for them."""
    allow_forks: StrictBool = False
    """It may build a fork's code, so it must have no secrets and no id-token."""
    build_minutes: int | None = Field(default=None, ge=0, strict=True)
    """Runner minutes per build, for the review of policy changes."""
    inputs: dict[str, str] | None = None
    """The dispatch inputs. Without this table the workflow is only observed."""
    fork_inputs: dict[str, str] = {}
    """Inputs that replace those above when a fork's code is built."""

    @property
    def builds_per_family(self) -> bool:
        return "{family}" in self.build_job

    @property
    def needs_evidence(self) -> bool:
        limited = self.min_tests is not None or self.max_skipped is not None
        return self.require_evidence or bool(self.must_install) or limited


class Channel(Table):
    """A matrix, what triggers it, and where its wheels go."""

    on: tuple[Literal["ref", "schedule", "variable", "pull_request"], ...] = ()
    """What makes wheelgate dispatch the matrix."""
    observe: tuple[
        Literal["schedule", "push", "workflow_dispatch", "pull_request", "merge_group"], ...
    ] = ()
    """The events whose runs, started by others, wheelgate judges."""
    schedule: Cron | None = None
    """When `on = ["schedule"]` fires: a cron line, in UTC."""
    trusted_actors: tuple[str, ...] = ()
    """Logins whose observed runs on the default branch are promoted automatically."""
    paths: tuple[str, ...] = ()
    """A pull request is built only if it changes one of these paths."""
    labels: tuple[str, ...] = ()
    """A pull request is built only if it has one of these labels."""
    workflows: tuple[Name, ...] = Field(min_length=1)
    """The workflows of the matrix."""
    python: tuple[Python, ...] = Field(min_length=1)
    """The Python versions of the matrix."""
    refs: tuple[Ref, ...] = ()
    """The refs of the matrix, by name."""
    sources: tuple[Name, ...] = ()
    """Sources whose matching refs join the matrix."""
    families: tuple[Name, ...] | None = Field(default=None, min_length=1)
    """The families to build. Default: all."""
    test: tuple[Name, ...] | None = None
    """The families to test. Default: all that have a runner."""
    variables: dict[Name, Variable] = {}
    """Variables of this channel. They replace those of the policy."""
    max_runs: int = Field(default=50, ge=1, strict=True)
    """How many dispatched runs may be in flight at once."""
    scope: Literal["run", "cell"] = "run"
    """Whether a run ships as a whole, or each of its cells on its own."""
    allow_fewer_families: StrictBool = False
    """A build may hold fewer families than the policy expects."""
    staging: StoreUrl | None = None
    """The store that builds stage into."""
    staging_url: IndexUrl | None = None
    """Where the staging store is served."""
    staging_days: int = Field(default=30, ge=1, strict=True)
    """After this many days staged files are deleted, and a build that still waits expires."""
    release: StoreUrl | None = None
    """The store that passed builds are promoted to. `{family}` gives one index per family."""
    release_url: IndexUrl | None = None
    """Where the release store is served."""
    layout: Literal["by-project", "flat"] = "by-project"
    """Whether files lie beside their project's page, or all in the store's root."""
    cloudfront_distribution: Name | None = None
    """The id of a distribution whose changed pages are invalidated."""
    retry: Retry = Retry()
    """Which failed jobs are re-run without being asked."""
    follow_ups: tuple[FollowUp, ...] = ()
    """Runs to dispatch after a build or a promotion. They gate nothing."""
    tracking_issue: StrictBool = False
    """Keep one issue up to date with this channel's state."""
    stale_hours: int = Field(default=48, ge=1, strict=True)
    """The tracking issue says so once when nothing has shipped for this long."""

    @property
    def destination(self) -> Destination:
        assert self.release
        return Destination(
            self.release, self.layout, self.release_url, self.cloudfront_distribution
        )


class Policy(Table):
    """What wheelgate builds, what must pass, and where wheels go."""

    version: Literal[1]
    """The version of this file's format."""
    sources: dict[Name, Source] = {}
    variables: dict[Name, Variable] = {}
    families: dict[Name, Family] = Field(min_length=1)
    exclude: tuple[Exclusion, ...] = ()
    workflows: dict[Name, Workflow] = Field(min_length=1)
    channels: dict[Name, Channel] = Field(min_length=1)
    commands: Commands = Commands()
    readiness: Readiness | None = None

    def variables_of(self, channel: Channel) -> dict[str, str | Newest]:
        return self.variables | channel.variables
