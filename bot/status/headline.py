"""Writes the one-sentence summary of how many of a night's cells were released."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from bot import words
from bot.status.board import Board
from bot.status.night import Fate, worst_causes

_PREDICATES: dict[Fate, tuple[str, str]] = {
    "shadow": ("would have shipped", "would have shipped"),
    "yanked": ("was yanked", "were yanked"),
    "waiting": ("passed and is not released", "passed and are not released"),
    "blocked": ("is blocked", "are blocked"),
    "in_blocked_run": ("passed in a blocked run", "passed in a blocked run"),
    "running": ("is still running", "are still running"),
    "without_run": ("got no run", "got no run"),
}


@dataclass(frozen=True)
class Headline:
    result: str
    """One of `passed`, `partial`, `blocked` and `pending`."""
    sentence: str
    worst: Sequence[tuple[str, int]] = ()
    """The worst causes, each with the number of cells that it blocks."""


def headlines(board: Board, now: datetime, until: date | None = None) -> list[Headline]:
    """Summarise a channel's latest night and, if its builds are still running, the night before."""
    if board.channel.takes_from:
        return [] if until else [_onward_headline(board, now)]
    if not board.nights:
        return []
    night, *earlier = board.nights
    quiet, name = now - board.gating[0].created_at, f"The night of {night}"
    if until:
        name = name if night == until else f"No build started on {until}. {name}"
    elif quiet > timedelta(days=1):
        since = words.duration(quiet.total_seconds())
        name = f"Nothing was built last night, or for {since}. {name}"
    else:
        name = f"Last night ({night})"
    latest = night_headline(board, night, name)
    if latest.result == "pending" and earlier and not until:
        return [latest, night_headline(board, earlier[0])]
    return [latest]


def night_headline(board: Board, night: date, name: str = "") -> Headline:
    """Summarise in a sentence how many of a night's cells shipped, and what became of the rest.

    For a channel without a release store, count the cells that passed.
    """
    cells, builds = board.cells_of(night), board.nights[night]
    fates = Counter(cell.fate for cell in cells)
    verb = "shipped" if board.channel.release else "passed"
    done = fates.pop("shipped" if board.channel.release else "waiting", 0)
    whole = f"all its {len(cells):,} cells" if cells[1:] else "its one cell"
    share = f"of its {words.count(len(cells), 'cell')}"
    amount = "nothing" if not done else f"{done:,} {share}" if fates else whole

    counts = [(fates[fate], forms) for fate, forms in _PREDICATES.items() if fates[fate]]
    rest = [f"{whole if n == len(cells) else f'{n:,}'} {forms[n > 1]}" for n, forms in counts]
    if rest[1:] and not done:
        rest[0] = f"{share}, {rest[0]}"
    if empty := sum(not (build.planned or build.cells) for build in builds):
        rest.append(f"no cell is known of {words.count(empty, 'run')}")
    listed = " and ".join(filter(None, [", ".join(rest[:-1]), *rest[-1:]]))

    running = fates["running"] or any(b.is_in_flight and not b.cells for b in builds)
    head = f"has {verb} {amount} so far" if running else f"{verb} {amount}"
    sentence = f"{name or f'The night of {night}'} {head}{listed and ': '}{listed}."
    shipped = {board.key(c.build, c.cell) for c in cells if c.fate == "shipped"}
    latest = (board.decided[key][1] for key in shipped & {*board.decided})
    if broken := [result for result in latest if result.state == "blocked"]:
        sentence += f" Of those that shipped, a later build blocks {len(broken):,}."
    worst = worst_causes([*(cell.result for cell in cells if cell.result), *broken])
    good = done + fates["shadow"]
    result = "blocked" if not good else "partial" if good < len(cells) or broken else "passed"
    return Headline("pending" if running else result, sentence, worst)


def _onward_headline(board: Board, now: datetime) -> Headline:
    """Say when an onward channel, which builds nothing, last promoted a release from its source."""
    source, last = board.channel.takes_from, board.last_promotion
    said = f"It has taken no release of {source} yet."
    if last:
        age = words.duration((now - last.at).total_seconds())
        cells = words.count(len(last.cells), "cell")
        said = f"It last took a release of {source} {age} ago, of {cells}."
    if ready := sum(not release.obstacles for release in board.ready):
        said += f" {words.count(ready, 'release is', 'releases are')} ready to go on."
    return Headline("passed" if last else "pending", said)
