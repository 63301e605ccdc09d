"""The policy file. Each docstring here is the key's description in the JSON Schema."""

from collections.abc import Iterator
from datetime import date
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Discriminator, Field, StrictBool, Tag, model_validator

from bot.document import Table
from bot.policy.automation import FollowUp, Retry
from bot.policy.cell import Cell
from bot.policy.legs import Matrix, TestMatrix
from bot.policy.pulls import Commands, Readiness
from bot.policy.values import (
    Cron,
    IndexUrl,
    IssueUrl,
    Name,
    Python,
    Ref,
    RepositorySlug,
    StoreUrl,
    TestPattern,
    Versions,
    WorkflowFile,
)
from bot.wheels.known_failures import of_target, selects_cell
from bot.wheels.layout import Destination
from bot.wheels.upload import ONLY_FAMILY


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


class FamilyBypass(Table):
    """The table form of `bypass_tests_for_releases`."""

    platforms: tuple[Name, ...] | None = None
    """Where it holds. Default: everywhere."""
    reason: str | None = Field(default=None, min_length=1, max_length=300)
    """Why it is needed. Policy review and receipts show it."""
    until: date | None = Field(default=None, strict=True)
    """Its last day (UTC), as a date without quotes."""


def _bypass_form(value: object) -> str:
    if isinstance(value, dict | FamilyBypass):
        return "[table]"
    return "[list]" if isinstance(value, list | tuple) else "[flag]"


AnyBypass = Annotated[
    Annotated[StrictBool, Tag("[flag]")]
    | Annotated[tuple[Name, ...], Tag("[list]")]
    | Annotated[FamilyBypass, Tag("[table]")],
    Discriminator(_bypass_form),
]


class Family(Table):
    """A group of chips that are built and tested together."""

    devices: tuple[Name, ...] = ()
    """Its chips, as gfx942 or sm90. They name extras, the GPU code it needs, and its test GPUs."""
    runners: dict[Name, str]
    """The platforms that it is built on, each with its test runner, or "" for none."""
    bypass_tests_for_releases: AnyBypass = False
    """Lets it ship untested: true, a list of platforms, or a table with a reason and an end."""


class Selector(Table):
    """Some targets. A key that is left out matches everything."""

    families: tuple[Name, ...] = ()
    """These families."""
    refs: tuple[str, ...] = ()
    """For these refs; `*` stands for any text."""
    platforms: tuple[Name, ...] = ()
    """On these platforms."""
    python: tuple[Python, ...] = ()
    """For these Python versions."""
    matrix: Matrix = {}
    """For these values of a channel's further axes. A cell without such an axis is not meant."""

    def fits(self, cell: Cell) -> bool:
        """Whether it selects some family of a cell."""
        return selects_cell(self, cell.values)


class Exclusion(Selector):
    """Targets that are not built. A key that is left out matches everything."""


class Bypass(Selector):
    """Targets that may ship untested. A key that is left out matches everything."""

    covers_cells: ClassVar[bool] = True
    reason: str = Field(min_length=1, max_length=300)
    """Why it is needed. Policy review and receipts show it."""
    until: date | None = Field(default=None, strict=True)
    """Its last day (UTC), as a date without quotes."""

    def holds_on(self, day: date | None) -> bool:
        """Whether it is in force on a day. If no day is known, one with an end date is not."""
        return not self.until or bool(day and day <= self.until)


class KnownFailure(Selector):
    """Tests that may fail on some targets. A key that is left out matches everything."""

    tests: tuple[TestPattern, ...] = Field(min_length=1)
    """Each as CLASSNAME::NAME of the JUnit report; `*` stands for any text."""
    issue: IssueUrl
    """The URL of the issue that tracks them. Checks, receipts and the install page link to it."""
    until: date = Field(strict=True)
    """Its last day (UTC), as a date without quotes."""


class _BypassOfFamily(Bypass):
    """A bypass made from `bypass_tests_for_releases`. It never covers a whole cell."""

    covers_cells: ClassVar[bool] = False


def bypass_of(name: str, family: Family) -> Iterator[Bypass]:
    """A family's `bypass_tests_for_releases` as an entry, if it has one."""
    given = family.bypass_tests_for_releases
    if not isinstance(given, FamilyBypass):
        given = FamilyBypass.model_construct(platforms=None if given is True else given or ())
    if given.platforms != ():
        yield _BypassOfFamily.model_construct(
            families=(name,),
            platforms=given.platforms or (),
            reason=given.reason or "",
            until=given.until,
        )


class Workflow(Table):
    """A GitHub Actions workflow that builds and tests in one run."""

    file: WorkflowFile
    """Its name in .github/workflows."""
    platforms: tuple[Name, ...] = ()
    """The platforms that it builds for. Several need `fan_out`."""
    platform_shorthand: Name | None = Field(default=None, alias="platform", exclude=True)
    """Short for `platforms` with one entry."""
    build_job: str = ""
    """The build job's name. With `{family}`, each family has a build of its own."""
    test_job: str = ""
    """A test job's name. It must hold `{family}`, if there are any, and each key of a leg."""
    ignore_jobs: tuple[str, ...] = ()
    """Jobs whose result does not count, unless they build or test; `*` stands for any text."""
    test_matrix: TestMatrix = ()
    """The legs of each target: a table of lists, or a list of such tables."""
    test_steps: tuple[str, ...] = ()
    """Steps of a test job that must succeed; `*` stands for any text."""
    require_evidence: StrictBool = False
    """Require records even where the patterns name all jobs and nothing is released."""
    must_install: tuple[Name, ...] = ()
    """Staged projects that every target must have installed. It needs evidence."""
    min_tests: int | None = Field(default=None, ge=1, strict=True)
    """The fewest tests that must run on a target. Without it, no module may be skipped whole."""
    max_skipped: float | None = Field(default=None, ge=0, le=1, strict=True)
    """The largest share of a target's tests that may be skipped. Default: under 0.9 of each leg."""
    fan_out: StrictBool = False
    """One run holds many cells. With `inputs`, it is dispatched once for each ref."""
    packages: tuple[Name, ...] = ()
    """Projects that every build must hold. Tests must install the first; with none, every wheel."""
    owns: tuple[str, ...] = ()
    """Further projects that a build may hold; `*` stands for any text."""
    device_extra: str | None = None
    """The extra that the first package must offer for each `{device}` built."""
    keep_released: tuple[str, ...] = ()
    """Projects whose released file stays when a build makes other bytes under its name."""
    external: tuple[str, ...] = ()
    """Pinned projects that users get from another index, so no promotion waits for them."""
    pins_from: tuple[IndexUrl, ...] = ()
    """Further indexes in which an exact pin may be met."""
    allow_forks: StrictBool = False
    """It may build a fork's code, so it must have no secrets and no id-token."""
    build_minutes: int | None = Field(default=None, ge=0, strict=True)
    """Runner minutes per build, for the review of policy changes."""
    inputs: dict[str, str] | None = None
    """The dispatch inputs. Without this table the workflow is only observed."""
    fork_inputs: dict[str, str] = {}
    """Inputs that replace those above when a fork's code is built."""

    @model_validator(mode="after")
    def _fill_platforms(self) -> Self:
        """Turn `platform` into `platforms`, so that the two cannot behave differently."""
        if not self.platform_shorthand:
            return self.replace(platforms=tuple(dict.fromkeys(self.platforms)))
        if self.platforms:
            raise ValueError("has both `platform` and `platforms`. Give one of them.")
        return self.replace(platforms=(self.platform_shorthand,), platform_shorthand=None)

    @property
    def needs_evidence(self) -> bool:
        limited = self.min_tests is not None or self.max_skipped is not None
        return self.require_evidence or bool(self.must_install) or limited


ObservedEvent = Literal[
    "schedule", "push", "create", "release", "workflow_dispatch", "pull_request", "merge_group"
]


class Channel(Table):
    """A matrix, what triggers it, and where its wheels go."""

    on: tuple[Literal["ref", "schedule", "variable", "pull_request"], ...] = ()
    """What makes wheelgate dispatch the matrix."""
    observe: tuple[ObservedEvent, ...] = ()
    """The events whose runs, started by others, wheelgate judges."""
    run_name: str | None = Field(default=None, min_length=1)
    """Observe only runs whose title fits; `*` stands for any text."""
    schedule: Cron | None = None
    """When `on = ["schedule"]` fires: a cron line, in UTC."""
    trusted_actors: tuple[str, ...] = ()
    """Logins whose observed runs on the default branch are promoted automatically."""
    ship_tags: StrictBool = False
    """A source's tag ships by itself if, and only if, its commit is on the default branch."""
    tag_branches: tuple[str, ...] = ()
    """Further branches that count for `ship_tags`; `*` stands for any text."""
    paths: tuple[str, ...] = ()
    """A pull request is built only if it changes one of these paths."""
    labels: tuple[str, ...] = ()
    """A pull request is built only if it has one of these labels."""
    takes_from: Name | None = Field(default=None, alias="from")
    """The channel whose releases it takes, in place of building."""
    soak_hours: int | None = Field(default=None, ge=0, le=87_600, strict=True)
    """With `from`, a release goes on by itself after this long. Default: only by `promote`."""
    suite_python: Python | None = None
    """With `from`, its run tests this Python alone, and so lets a candidate's other cells go on."""
    rewrites: Name | None = None
    """Each of its builds must be made from a release of this channel, as `stage` records."""
    workflows: tuple[Name, ...] = ()
    """The workflows of the matrix. Required, but for a channel with `from`."""
    python: tuple[Python, ...] = ()
    """The Python versions of the matrix. Required, but for a channel with `from`."""
    matrix: Matrix = {}
    """Further axes, each with its values. Each is a placeholder in job names, inputs and stores."""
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
    """The store that passed builds are promoted to. A placeholder gives an index for each value."""
    release_url: IndexUrl | None = None
    """Where the release store is served."""
    layout: Literal["by-project", "flat"] = "by-project"
    """Whether files lie beside their project's page, or all in the store's root."""
    pages: StrictBool = True
    """False if another tool writes the release store's index pages."""
    release_days: int | None = Field(default=None, ge=1, le=36_500, strict=True)
    """After this many days a release is deleted, unless it is a cell's newest. Default: never."""
    known_good: StoreUrl | None = None
    """A store for indexes of the staged builds that passed. With families, it has `{family}`."""
    known_good_url: IndexUrl | None = None
    """Where the known-good store is served."""
    pypi: tuple[str, ...] = ()
    """Projects that go on to PyPI, and so must keep its rules; `*` stands for any text."""
    pypi_file_limit: int = Field(default=100, ge=1, strict=True)
    """The largest file that PyPI takes for them, in MiB."""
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
    def needs_no_server(self) -> bool:
        """Whether it has none of the keys by which the App starts, judges or releases a run."""
        return not (self.on or self.observe or self.takes_from or self.staging)

    @property
    def as_suite(self) -> Self:
        """The onward channel as its test runs see it, with only the families that it tests."""
        return self.replace(families=self.test or self.families)

    @property
    def destination(self) -> Destination:
        assert self.release
        return Destination(
            self.release, self.layout, self.release_url, self.cloudfront_distribution, self.pages
        )


class Policy(Table):
    """What wheelgate builds, what must pass, and where wheels go."""

    version: Literal[1]
    """The version of this file's format."""
    sources: dict[Name, Source] = {}
    variables: dict[Name, Variable] = {}
    families: dict[Name, Family] = {}
    exclude: tuple[Exclusion, ...] = ()
    bypass: tuple[Bypass, ...] = ()
    known_failure: tuple[KnownFailure, ...] = ()
    workflows: dict[Name, Workflow] = Field(min_length=1)
    channels: dict[Name, Channel] = Field(min_length=1)
    commands: Commands = Commands()
    readiness: Readiness | None = None

    @model_validator(mode="after")
    def _fill_families(self) -> Self:
        """Give a policy without families its only one, and list the families' bypasses too."""
        if not self.families:
            platforms = (name for flow in self.workflows.values() for name in flow.platforms)
            family = Family(runners=dict.fromkeys(platforms, "any"))
            return self.replace(families={ONLY_FAMILY: family})
        own = (bypass for pair in self.families.items() for bypass in bypass_of(*pair))
        return self.replace(bypass=(*self.bypass, *own))

    @property
    def has_families(self) -> bool:
        return self.families.keys() != {ONLY_FAMILY}

    def bypasses_of(self, cell: Cell, family: str) -> Iterator[Bypass]:
        """A target's bypasses, also those that have ended. Those of `[[bypass]]` come first."""
        named = (bypass for bypass in self.bypass if family in (bypass.families or self.families))
        return (bypass for bypass in named if bypass.fits(cell))

    def known_failures_of(self, cell: Cell, family: str) -> list[KnownFailure]:
        """A target's known failures, also those that have ended. The last to end comes first."""
        return of_target(self.known_failure, cell.values, family)

    @property
    def destinations(self) -> list[Destination]:
        """Each release store, onward ones last, so that a run names its first release."""
        names = sorted(self.channels, key=lambda name: len(self.upstream(name)))
        channels = (self.channels[name] for name in names)
        stores = {channel.release: channel.destination for channel in channels if channel.release}
        return list(stores.values())

    def channels_of(self, workflow: str) -> dict[str, Channel]:
        """Return the channels that use a workflow, by name."""
        return {name: own for name, own in self.channels.items() if workflow in own.workflows}

    def upstream(self, name: str) -> list[str]:
        """The channels that a channel's releases have come through, the nearest first."""
        found: list[str] = []
        while (channel := self.channels.get(name)) and (name := channel.takes_from or ""):
            if name in found:
                break
            found.append(name)
        return found

    def building(self, name: str) -> Channel:
        """The channel that builds what a channel releases."""
        return self.channels[[name, *self.upstream(name)][-1]]

    def variables_of(self, channel: Channel) -> dict[str, str | Newest]:
        return self.variables | channel.variables
