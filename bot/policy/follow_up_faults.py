"""The checks of a channel's follow-ups."""

from collections.abc import Collection

from bot.document import KeyPath
from bot.policy.automation import FollowUp
from bot.policy.faults import FOLLOW_UP_PLACEHOLDERS, RECEIPT, Faults, unknown, unknown_placeholders
from bot.policy.model import Policy
from bot.policy.patterns import placeholders
from bot.policy.plan import workflows_of
from bot.words import version_placeholder


def follow_up_faults(policy: Policy, name: str) -> Faults:
    channel, building = policy.channels[name], policy.building(name)
    workflows = workflows_of(policy, building).values()
    platforms = {platform for workflow in workflows for platform in workflow.platforms}
    known = [*FOLLOW_UP_PLACEHOLDERS, *policy.variables_of(channel), *channel.matrix]
    known += [version_placeholder(project) for flow in workflows for project in flow.packages]
    seen: set[str] = set()
    for index, rule in enumerate(channel.follow_ups):
        place: KeyPath = ("channels", name, "follow_ups", index)
        if rule.name in seen:
            yield (*place, "name"), f"the channel already has a follow-up '{rule.name}'."
        seen.add(rule.name)
        for key in (key for key in ("after", "per") if getattr(rule, key) == "promotion"):
            if not channel.release:
                yield (*place, key), "the channel has no `release`, so it promotes nothing."
        if rule.per == "cell" and channel.takes_from:
            yield place, 'needs per = "promotion" in a channel with `from`, which builds nothing.'
        elif rule.per == "promotion" and rule.after == "build" and "after" in rule.model_fields_set:
            yield (*place, "after"), 'cannot be "build" with per = "promotion". Leave it out.'
        yield from unknown((*place, "families"), "family", rule.families, policy.families)
        yield from unknown((*place, "python"), "Python version", rule.python, channel.python)
        yield from unknown((*place, "platforms"), "platform", rule.platforms, platforms)
        yield from _inputs(place, rule, known)


def _inputs(place: KeyPath, rule: FollowUp, known: Collection[str]) -> Faults:
    for key, template in rule.inputs.items():
        here, used = (*place, "inputs", key), placeholders(template)
        if rule.per == "cell" and RECEIPT in used and RECEIPT not in known:
            yield here, '{receipt} needs per = "promotion".'
        elif rule.per == "promotion" and (one := {"family", "runner"}.intersection(used)):
            yield here, f'{{{min(one)}}} has no value with per = "promotion". Use {{families}}.'
        yield from unknown_placeholders(here, template, [*known, RECEIPT])
