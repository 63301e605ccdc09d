"""Checks a policy's channels for cells that can never pass, and for unsafe `trusted_actors`."""

from collections.abc import Iterator
from datetime import date

from bot.doctor.finding import Finding
from bot.policy.dead_ends import dead_ends
from bot.policy.model import Policy
from bot.policy.summary import ships_from_its_run, ships_together

DEFAULT_TOKEN_ACTOR = "github-actions[bot]"


def channel_findings(policy: Policy, day: date) -> Iterator[Finding]:
    for name, channel in policy.channels.items():
        subject = f"channels.{name}"
        if channel.release or ships_from_its_run(policy, channel):
            sentences = " ".join(ships_together(policy, name))
            yield Finding("note", "ships_together", subject, sentences, "")
        for dead_end in dead_ends(policy, name, day):
            yield Finding("error", "cell_never_passes", subject, dead_end.message, dead_end.remedy)
        if DEFAULT_TOKEN_ACTOR in map(str.lower, channel.trusted_actors):
            yield Finding(
                "error",
                "actor_untrustworthy",
                subject,
                f"It trusts {DEFAULT_TOKEN_ACTOR}, as which a workflow of any branch can start a "
                "run. Anyone with write access could release.",
                "Take it out of trusted_actors. Start the run with the token of an App of your "
                "own, or let wheelgate dispatch it. docs/adopting.md has both recipes.",
            )
