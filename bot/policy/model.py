"""The policy file's model. Each key's docstring is its description in the JSON Schema."""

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
    """The repository, as owner/name."""
    refs: tuple[str, ...] = Field(min_length=1)
    """Branches or tags. `{version}` stands for a version, `*` for any text."""
    versions: Versions = ""
    """The range that `{version}` must lie in."""


class Newest(Table):
    """The newest version of a project on a package index."""

    newest: Name
    """The project's name."""
    index: IndexUrl
    """The index's URL."""


Variable = Annotated[
    Annotated[str, Tag("[text]")] | Annotated[Newest, Tag("[table]")],
    Discriminator(lambda value: "[table]" if isinstance(value, dict | Newest) else "[text]"),
]


class FamilyBypass(Table):
    """The table form of `bypass_tests_for_releases`."""

    platforms: tuple[Name, ...] | None = None
    """The platforms on which the bypass applies. Default: all."""
    reason: str | None = Field(default=None, min_length=1, max_length=300)
    """Why the bypass is needed. Policy review and receipts show it."""
    until: date | None = Field(default=None, strict=True)
    """The last day (UTC) on which the bypass applies, as a date without quotes."""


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
    """The family's chips, as gfx942 or sm90. Its extras, GPU code and test GPUs must match them."""
    runners: dict[Name, str]
    """Maps each platform that the family is built on to its test runner, or to "" for none."""
    bypass_tests_for_releases: AnyBypass = False
    """Lets the family ship untested: true, a list of platforms, or a table with an expiry."""


class Selector(Table):
    """The keys by which a policy entry selects targets. An omitted key matches everything."""

    families: tuple[Name, ...] = ()
    """For these families."""
    refs: tuple[str, ...] = ()
    """For these refs; `*` stands for any text."""
    platforms: tuple[Name, ...] = ()
    """On these platforms."""
    python: tuple[Python, ...] = ()
    """For these Python versions."""
    matrix: Matrix = {}
    """For these values of a channel's `matrix` axes. A cell that lacks the axis does not match."""

    def fits(self, cell: Cell) -> bool:
        """Whether the cell's platform, Python, ref and axes match. Families are not compared."""
        return selects_cell(self, cell.values)


class Exclusion(Selector):
    """Targets that are not built. A key that is left out matches everything."""


class Bypass(Selector):
    """Targets that may ship untested. A key that is left out matches everything."""

    covers_cells: ClassVar[bool] = True
    reason: str = Field(min_length=1, max_length=300)
    """Why the bypass is needed. Policy review and receipts show it."""
    until: date | None = Field(default=None, strict=True)
    """The last day (UTC) on which the bypass applies, as a date without quotes."""

    def holds_on(self, day: date | None) -> bool:
        """Whether the bypass applies on `day`. With no `day`, true only if it never expires."""
        return not self.until or bool(day and day <= self.until)


class KnownFailure(Selector):
    """Tests that may fail on some targets. A key that is left out matches everything.

    In `tests`, only `*` is special. A pattern with `*` needs a word that tells tests apart, so
    `*::test*` is refused. The gate also blocks if one matches every test that a target ran, as the
    package's name may. After `until` the entry still loads, and excuses nothing.
    """

    tests: tuple[TestPattern, ...] = Field(min_length=1)
    """The tests, each as CLASSNAME::NAME from the JUnit report; `*` stands for any text."""
    issue: IssueUrl
    """The URL of the tracking issue. Checks, receipts and the install page link to it."""
    until: date = Field(strict=True)
    """The last day (UTC) on which the tests may fail, as a date without quotes."""


class _BypassOfFamily(Bypass):
    """A `Bypass` made from `bypass_tests_for_releases`. It never covers a whole cell."""

    covers_cells: ClassVar[bool] = False


def bypass_of(name: str, family: Family) -> Iterator[Bypass]:
    """Yield a family's `bypass_tests_for_releases` as a `Bypass`, if it is set."""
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
    """A GitHub Actions workflow that builds and tests in one run.

    `ignore_jobs` never covers a build or leg, or `*` would make a family advisory. The tables of
    `test_matrix` must all have the same keys, apart from `families` and `platforms`.
    """

    file: WorkflowFile
    """The workflow's file name in .github/workflows."""
    platforms: tuple[Name, ...] = ()
    """The platforms that the workflow builds for. More than one requires `fan_out`."""
    platform_shorthand: Name | None = Field(default=None, alias="platform", exclude=True)
    """Short for `platforms` with one entry."""
    build_job: str = ""
    """The pattern of the build job's name. With `{family}`, each family has a build of its own."""
    test_job: str = ""
    """The pattern of test job names, with each `test_matrix` key and, for families, `{family}`."""
    ignore_jobs: tuple[str, ...] = ()
    """Jobs whose result does not count, unless they build or test; `*` stands for any text."""
    test_matrix: TestMatrix = ()
    """Splits each target's tests into jobs (legs): a table of lists, or a list of such tables."""
    test_steps: tuple[str, ...] = ()
    """Steps of a test job that must succeed; `*` stands for any text."""
    require_evidence: StrictBool = False
    """Require manifests and test evidence even if nothing is released and job names would do."""
    must_install: tuple[Name, ...] = ()
    """Staged projects that each target's tests must have installed. This requires evidence."""
    min_tests: int | None = Field(default=None, ge=1, strict=True)
    """The fewest tests that must run on a target. If unset, skipping a whole module blocks."""
    max_skipped: float | None = Field(default=None, ge=0, le=1, strict=True)
    """The largest share of a target's tests that may be skipped. Default: under 0.9 of each leg."""
    fan_out: StrictBool = False
    """One run builds many cells. If the workflow has `inputs`, one run is dispatched per ref."""
    packages: tuple[Name, ...] = ()
    """Projects every build must contain. Tests must install the first (if unset, every wheel)."""
    owns: tuple[str, ...] = ()
    """Projects besides `packages` that a build may contain; `*` stands for any text."""
    device_extra: str | None = None
    """The extra, named with `{device}`, that the first of `packages` must offer for each device."""
    keep_released: tuple[str, ...] = ()
    """Projects whose released file is kept if a later build has the same name with other bytes."""
    external: tuple[str, ...] = ()
    """Pinned projects that users get from another index, so no promotion waits for them."""
    pins_from: tuple[IndexUrl, ...] = ()
    """Package indexes, besides the release index, that may satisfy a wheel's exact pins."""
    allow_forks: StrictBool = False
    """The workflow may build a fork's code. It must then have no secrets and no id-token."""
    build_minutes: int | None = Field(default=None, ge=0, strict=True)
    """Runner minutes per build, for the review of policy changes."""
    inputs: dict[str, str] | None = None
    """The dispatch inputs. Without this table, wheelgate only judges runs that others start."""
    fork_inputs: dict[str, str] = {}
    """Inputs that override `inputs` when a fork's code is built."""

    @model_validator(mode="after")
    def _fill_platforms(self) -> Self:
        """Replace the shorthand `platform` by `platforms`, and drop duplicate platforms."""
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
    """A matrix, what triggers it, and where its wheels go.

    A value in `matrix` is made of letters, digits and `. _ + -`. Like `release`, `known_good` may
    use `{platform}` and the axes of `matrix`.
    """

    on: tuple[Literal["ref", "schedule", "variable", "pull_request"], ...] = ()
    """What makes wheelgate dispatch the matrix."""
    observe: tuple[ObservedEvent, ...] = ()
    """Judge runs that wheelgate did not start, if one of these events triggered them."""
    run_name: str | None = Field(default=None, min_length=1)
    """Observe only runs whose title matches this pattern; `*` stands for any text."""
    schedule: Cron | None = None
    """When `on = ["schedule"]` fires: a cron line, in UTC."""
    trusted_actors: tuple[str, ...] = ()
    """Logins whose observed runs on the default branch are promoted automatically."""
    ship_tags: StrictBool = False
    """Release a source's tag automatically if, and only if, its commit is on the default branch."""
    tag_branches: tuple[str, ...] = ()
    """Branches besides the default whose tags `ship_tags` releases; `*` stands for any text."""
    paths: tuple[str, ...] = ()
    """A pull request is built only if it changes one of these paths."""
    labels: tuple[str, ...] = ()
    """A pull request is built only if it has one of these labels."""
    takes_from: Name | None = Field(default=None, alias="from")
    """Another channel whose releases this channel promotes further, instead of building."""
    soak_hours: int | None = Field(default=None, ge=0, le=87_600, strict=True)
    """With `from`, promote a release automatically after this many hours. Default: on request."""
    suite_python: Python | None = None
    """With `from`, test only this Python. A candidate's other cells ship once a tested one has."""
    rewrites: Name | None = None
    """The channel whose released wheels each build must be repackaged from (`stage --rewrites`)."""
    workflows: tuple[Name, ...] = ()
    """The workflows of the matrix. Required unless the channel has `from`."""
    python: tuple[Python, ...] = ()
    """The Python versions of the matrix. Required unless the channel has `from`."""
    matrix: Matrix = {}
    """Extra matrix axes and their values. Each is a placeholder in job names, inputs and stores."""
    refs: tuple[Ref, ...] = ()
    """The refs of the matrix, by name."""
    sources: tuple[Name, ...] = ()
    """Sources whose matching refs join the matrix."""
    families: tuple[Name, ...] | None = Field(default=None, min_length=1)
    """The families to build. Default: all."""
    test: tuple[Name, ...] | None = None
    """The families to test. Default: all that have a runner."""
    variables: dict[Name, Variable] = {}
    """Variables for this channel. They override the policy's top-level ones of the same name."""
    max_runs: int = Field(default=50, ge=1, strict=True)
    """How many dispatched runs may be in flight at once."""
    scope: Literal["run", "cell"] = "run"
    """Whether a run ships as a whole, or each of its cells on its own."""
    allow_fewer_families: StrictBool = False
    """A build may hold fewer families than the policy expects."""
    staging: StoreUrl | None = None
    """The store that build jobs upload their wheels to."""
    staging_url: IndexUrl | None = None
    """Where the staging store is served."""
    staging_days: int = Field(default=30, ge=1, strict=True)
    """After this many days staged files are deleted, and a build that still waits expires."""
    release: StoreUrl | None = None
    """The store to promote to, outside `staging`. A placeholder gives an index for each value."""
    release_url: IndexUrl | None = None
    """Where the release store is served. It needs the store's placeholders, except `{family}`."""
    layout: Literal["by-project", "flat"] = "by-project"
    """Whether files are stored beside their project's index page, or all in the store's root."""
    pages: StrictBool = True
    """False if another tool writes the release store's index pages."""
    release_days: int | None = Field(default=None, ge=1, le=36_500, strict=True)
    """After this many days a release is deleted, unless it is a cell's newest. Default: never."""
    known_good: StoreUrl | None = None
    """The store for indexes of staged builds that passed. With families, it must use `{family}`."""
    known_good_url: IndexUrl | None = None
    """Where the known-good store is served. It needs the same placeholders, except `{family}`."""
    pypi: tuple[str, ...] = ()
    """Projects that are also published to PyPI, so must meet its rules; `*` stands for any text."""
    pypi_file_limit: int = Field(default=100, ge=1, strict=True)
    """PyPI's file size limit for the projects in `pypi`, in MiB."""
    cloudfront_distribution: Name | None = None
    """The id of a CloudFront distribution in which changed index pages are invalidated."""
    retry: Retry = Retry()
    """Which failed jobs are re-run automatically."""
    follow_ups: tuple[FollowUp, ...] = ()
    """Runs to dispatch after a build or a promotion. Their results never block a release."""
    tracking_issue: StrictBool = False
    """Keep one issue up to date with this channel's state."""
    stale_hours: int = Field(default=48, ge=1, strict=True)
    """After this many hours without a release, the channel is reported as stale, once."""

    @property
    def needs_no_server(self) -> bool:
        """Whether the channel sets none of the App's keys `on`, `observe`, `from` and `staging`."""
        return not (self.on or self.observe or self.takes_from or self.staging)

    @property
    def as_suite(self) -> Self:
        """A copy limited to the families in `test`, for planning an onward channel's test runs."""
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
        """Add the default family if none is defined, and each family's own bypass to `bypass`."""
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
        """Yield a target's bypasses, including expired ones. `[[bypass]]` entries come first."""
        named = (bypass for bypass in self.bypass if family in (bypass.families or self.families))
        return (bypass for bypass in named if bypass.fits(cell))

    def known_failures_of(self, cell: Cell, family: str) -> list[KnownFailure]:
        """List a target's known failures, including expired ones, latest expiry first."""
        return of_target(self.known_failure, cell.values, family)

    @property
    def destinations(self) -> list[Destination]:
        """All release stores, with those of onward channels last.

        A search by run id thus finds the run's original release first.
        """
        names = sorted(self.channels, key=lambda name: len(self.upstream(name)))
        channels = (self.channels[name] for name in names)
        stores = {channel.release: channel.destination for channel in channels if channel.release}
        return list(stores.values())

    def channels_of(self, workflow: str) -> dict[str, Channel]:
        """Return the channels that use a workflow, by name."""
        return {name: own for name, own in self.channels.items() if workflow in own.workflows}

    def upstream(self, name: str) -> list[str]:
        """List the channels reached by following `from` from this channel, nearest first."""
        found: list[str] = []
        while (channel := self.channels.get(name)) and (name := channel.takes_from or ""):
            if name in found:
                break
            found.append(name)
        return found

    def building(self, name: str) -> Channel:
        """Return the channel that builds this channel's wheels: the start of its `from` chain."""
        return self.channels[[name, *self.upstream(name)][-1]]

    def variables_of(self, channel: Channel) -> dict[str, str | Newest]:
        return self.variables | channel.variables
