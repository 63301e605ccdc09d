"""The promotions of a build, as its check shows them."""

from collections.abc import Collection, Sequence

from bot import markdown as md
from bot import words
from bot.gate.terms import Terms
from bot.github.model import Button
from bot.policy.cell import short_labels
from bot.releases import install
from bot.releases.model import PROMOTION_STATES, Promotion

PROMOTE = Button(label="Promote", identifier="promote", description="Release what passed the gate")


def release_section(promotions: Sequence[Promotion], terms: Terms, shown: Collection[str]) -> str:
    """`shown` are the warnings that the check already has."""
    lines = [line for promotion in promotions for line in _promotion_lines(promotion, terms, shown)]
    return md.section("Release", "\n".join(lines))


def _promotion_lines(promotion: Promotion, terms: Terms, shown: Collection[str]) -> list[str]:
    cells = words.some(map(md.code, short_labels(promotion.cells).values()))
    lines = [f"- {cells}: **{PROMOTION_STATES[promotion.state]}**"]
    notes = [md.text(detail) for detail in promotion.details]
    if promotion.state in ("refused", "conflict"):
        notes.append(f"If the policy was at fault, mend it and press {PROMOTE.label}.")
    if receipt := promotion.receipt:
        lines[0] += f", receipt {md.code(receipt.id)}"
        notes += [f"⚠️ {md.text(warning)}" for warning in receipt.warnings if warning not in shown]
        notes += [md.code(line) for cell in receipt.cells for line in install.example(cell, terms)]
    if (yank := promotion.yanked) and promotion.state != "yanked":
        notes.insert(0, md.text(f"Yanked by {yank.actor}: {yank.reason}"))
    return lines + [f"  - {note}" for note in notes]
