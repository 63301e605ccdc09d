"""Predicting from the policy, for `wheelgate stage --policy`, whether a build can be released."""

from collections.abc import Iterator

from bot.index.pins import OtherIndexes, contents_of, fill_urls
from bot.index.stage_checks import StageChecks
from bot.policy.model import Channel, Policy, Workflow
from bot.wheels import contents as rules
from bot.wheels.contents import Contents, Need, WheelSet
from bot.wheels.manifest import Manifest
from bot.wheels.set_faults import set_problems


class PolicyStageChecks(StageChecks):
    """Warns of what would delay or refuse a build's release, using the policy and its indexes."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._indexes = policy, OtherIndexes()

    def warnings(self, build: WheelSet, manifest: Manifest) -> Iterator[str]:
        if not (places := list(_places(self._policy, manifest))):
            yield (
                f"No channel of the policy stages {manifest.platform} builds to this store. "
                "Check --to and --platform."
            )
            return
        released = [(channel, workflow) for channel, workflow in places if channel.release]
        fitting = [place for place in released if not _axis_fault(manifest, place[0])] or released
        found = [
            list(_obstacles(build, manifest, self._policy, *place, self._indexes))
            for place in fitting
        ]
        # Workflows may share a store and a platform. The one that fits best is taken for this one.
        fewest: list[str] = min(found, key=len, default=[])
        yield from fewest

    def met_elsewhere(self, manifest: Manifest, need: Need) -> bool:
        for _, workflow in _places(self._policy, manifest):
            urls = fill_urls(workflow.pins_from, manifest.path_values, manifest.families)
            if Contents(external=workflow.external).is_external(need.project):
                return True
            if self._indexes.meet(need, urls):
                return True
        return False


def _places(policy: Policy, manifest: Manifest) -> Iterator[tuple[Channel, Workflow]]:
    for channel in policy.channels.values():
        if channel.staging and manifest.is_inside(channel.staging):
            workflows = (policy.workflows[name] for name in channel.workflows)
            yield from ((channel, w) for w in workflows if manifest.platform in w.platforms)


def _axis_fault(manifest: Manifest, channel: Channel) -> str | None:
    if manifest.axes.keys() != channel.matrix.keys():
        flags = " ".join(f"--axis {axis}=VALUE" for axis in channel.matrix) or "no --axis"
        return f"This build will be blocked, since its axes are not the channel's. Give {flags}."
    if odd := [f"{k}={v}" for k, v in manifest.axes.items() if v not in channel.matrix[k]]:
        return f"This build will not ship by itself: {odd[0]} is not in the channel's matrix."
    return None


def _obstacles(
    build: WheelSet,
    manifest: Manifest,
    policy: Policy,
    channel: Channel,
    workflow: Workflow,
    indexes: OtherIndexes,
) -> Iterator[str]:
    contents = contents_of(policy, workflow)
    if fault := _axis_fault(manifest, channel):
        yield fault
        return  # Without its axes, nothing says which indexes are the build's.
    for problem in set_problems(build, contents):
        yield f"This build will be refused. {problem.message}"
    others = fill_urls(workflow.pins_from, manifest.path_values, manifest.families)
    own = fill_urls([channel.release_url or ""], manifest.path_values, manifest.families)
    urls = [*own, *others]
    for need in rules.needs(build, build.wheels, contents):
        # Another cell of the run may build a wheel of the workflow's own.
        if need.own or indexes.meet(need, list(filter(None, urls))):
            continue
        if unknown := indexes.outage(urls) if all(urls) else "The channel has no release_url.":
            yield f"This build may wait: {need}, and that could not be looked up. {unknown}"
        else:
            advice = "Or name that index in pins_from."
            yield f"This build will wait: {rules.awaited_pin(need, others)} {advice}"
