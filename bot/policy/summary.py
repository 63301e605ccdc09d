"""Describing, in sentences for users, which cells of a channel are released together."""

from bot.policy.model import Channel, Policy, Workflow
from bot.policy.plan import plan_cells, workflows_of
from bot.words import count


def ships_from_its_run(policy: Policy, channel: Channel) -> bool:
    """Whether a channel is set up for `wheelgate gate` in a job, rather than for the App."""
    workflows = workflows_of(policy, channel).values()
    is_for_the_app = any(flow.inputs is not None or flow.build_job for flow in workflows)
    return channel.needs_no_server and (bool(channel.pypi) or not is_for_the_app)


def ships_together(policy: Policy, channel_name: str) -> list[str]:
    """Describe which cells ship together, in one sentence for each of the channel's workflows."""
    channel = policy.channels[channel_name]
    if not (channel.release or ships_from_its_run(policy, channel)):
        return [f"Channel {channel_name} has no release store, so nothing ships."]
    if channel.takes_from:
        tested = ", once a run of its own has tested them" if channel.workflows else ""
        return [f"Channel {channel_name} takes whole releases of {channel.takes_from}{tested}."]
    workflows = workflows_of(policy, channel)
    sentences = [_of_workflow(policy, channel, *entry) for entry in workflows.items()]
    if len(workflows) > 1:
        sentences.append(
            f"Its {len(workflows)} workflows ship apart: one may release a version that another "
            "holds back. One fan_out workflow with `platforms` would ship them together."
        )
    return sentences


def _of_workflow(policy: Policy, channel: Channel, name: str, workflow: Workflow) -> str:
    refs = channel.refs or [""]
    per_ref = [len(plan_cells(policy, channel, workflow.platforms, [ref])) for ref in refs]
    subject = f"Workflow {name} ({', '.join(workflow.platforms)})"
    if workflow.fan_out and channel.scope == "run":
        holds_all_refs = workflow.inputs is None and channel.release and not channel.ship_tags
        if holds_all_refs and sum(per_ref) != 1:
            cells = count(sum(per_ref), "cell")
            return f"{subject} ships the {cells} of all its refs from one run, or none of them."
        if max(per_ref) != 1:
            return f"{subject} ships a ref's {max(per_ref)} cells from one run, or none."
    if max(per_ref) <= 1:
        return f"{subject} ships each ref's one cell by itself, whole or not at all."
    return (
        f"{subject} ships each of a ref's {max(per_ref)} cells by itself, so a version may be "
        "released for some and not for others."
    )
