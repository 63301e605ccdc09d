"""The promotions of a build, as its check shows them."""

from collections.abc import Collection, Sequence

from bot import markdown as md
from bot import words
from bot.gate.terms import Terms
from bot.github.model import Button
from bot.policy.cell import Cell, short_labels
from bot.releases import install
from bot.releases.explain import removal_notes
from bot.releases.model import Promotion
from bot.wheels.receipt import Receipt

MAX_EXAMPLES = 4
"""The most cells for which a check shows install commands."""

PROMOTE = Button(label="Promote", identifier="promote", description="Release what passed the gate")


def release_section(promotions: Sequence[Promotion], terms: Terms, shown: Collection[str]) -> str:
    """Render the Release section of a build's check, without the warnings already in `shown`."""
    first = [promotion.id for promotion in promotions if promotion.receipt][:MAX_EXAMPLES]
    lines = [x for p in promotions for x in _promotion_lines(p, terms, shown, p.id in first)]
    return md.section("Release", "\n".join(lines))


def _promotion_lines(
    promotion: Promotion, terms: Terms, shown: Collection[str], with_installs: bool
) -> list[str]:
    cells = words.some(map(md.code, short_labels(promotion.cells).values()))
    lines = [f"- {cells}: **{promotion.state_text}**"]
    notes = [md.text(detail) for detail in promotion.details]
    if promotion.state in ("refused", "conflict"):
        notes.append(f"If the policy was at fault, fix it and press {PROMOTE.label}.")
    if receipt := promotion.receipt:
        lines[0] += f", receipt {md.code(receipt.id)}"
        notes += [f"⚠️ {md.text(warning)}" for warning in receipt.warnings if warning not in shown]
        notes += map(md.text, removal_notes(receipt))
    if (yank := promotion.yanked) and promotion.state != "yanked":
        notes.insert(0, md.text(f"Yanked by {yank.actor}: {yank.reason}"))
    installs = _installs(receipt, terms) if receipt and with_installs else []
    return lines + [f"  - {note}" for note in notes] + _folded(installs)


def _folded(installs: Sequence[str]) -> list[str]:
    """Put install commands in a collapsed block, so that they do not bury the results."""
    if not installs:
        return []
    items = [f"  - {command}" for command in installs]
    return ["  <details><summary>Install commands</summary>", "", *items, "", "  </details>"]


def _installs(receipt: Receipt, terms: Terms) -> list[str]:
    """Render install commands for a few of a receipt's cells, starting with one per platform."""
    leading = list({cell.platform: cell for cell in reversed(receipt.cells)}.values())
    cells = sorted(receipt.cells, key=lambda cell: cell not in leading)
    lines = [
        (f"{md.code(Cell.of(cell).label)}: " if len(cells) > 1 else "")
        + md.code(command, install.MAX_LENGTH)
        for cell in cells[:MAX_EXAMPLES]
        for command in install.example(cell, terms)
    ]
    if lines and (more := len(cells[MAX_EXAMPLES:])):
        lines.append(f"The dashboard has the commands for {words.count(more, 'more cell')}.")
    return lines and [*lines, install.PIP_NOTE]
