"""Whether a night shipped, and how much, in a sentence."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from bot import words
from bot.releases.model import Promotion
from bot.status.board import Board
from bot.status.summary import BuildSummary, CellSummary

_FATES = {
    "shadow": ("would have shipped", "would have shipped"),
    "yanked": ("was yanked", "were yanked"),
    "waiting": ("passed and is not released", "passed and are not released"),
    "blocked": ("is blocked", "are blocked"),
    "running": ("is still running", "are still running"),
    "unbuilt": ("got no run", "got no run"),
}


@dataclass(frozen=True)
class Night:
    day: date
    fates: Counter[str]
    """Its cells, by `shipped` or a key of `_FATES`. One that was built twice counts once."""
    empty_runs: int
    """Runs in which no cell is known."""
    unfinished: bool

    @property
    def result(self) -> str:
        """One of `passed`, `blocked` and `pending`."""
        return "passed" if self.fates["shipped"] else "pending" if self.unfinished else "blocked"


def night_of(board: Board, day: date) -> Night:
    builds = [build for build in board.gating if build.night == day]
    fates: dict[tuple[str, ...], str] = {}
    empty = 0
    for build in reversed(builds):
        idle = "unbuilt" if build.error else "running"
        own = dict.fromkeys(build.planned, idle)
        own |= {each.cell: _judged(board, build, each) for each in build.cells}
        for promotion in reversed(board.promotions_of.get(build.id, ())):
            if fate := _promoted(promotion):
                own |= dict.fromkeys(promotion.cells, fate)
        empty += not own
        for cell, fate in own.items():
            if fates.get(key := board.identity(build.workflow, cell)) != "shipped":
                fates[key] = fate
    counts = Counter(fates.values())
    unfinished = bool(counts["running"]) or any(
        build.night == day and not build.cells for build in board.in_flight
    )
    return Night(day, counts, empty, unfinished)


def _judged(board: Board, build: BuildSummary, cell: CellSummary) -> str:
    if cell.may_ship:
        return "waiting" if board.channel.release else "shipped"
    # A cell that passed shares the fate of the run that it ships with.
    state = build.verdict if cell.state == "passed" else cell.state
    return "blocked" if state == "blocked" else "running"


def _promoted(promotion: Promotion) -> str | None:
    if promotion.yanked:
        return "yanked"
    return {"released": "shipped", "shadow": "shadow"}.get(promotion.state)


def sentence(board: Board, night: Night, name: str) -> str:
    """What became of a night. In a channel without a release store, cells only pass."""
    done, total = night.fates["shipped"], night.fates.total()
    amount = f"{done:,} of its {words.count(total, 'cell')}"
    if not done:
        amount = "nothing"
    elif done == total:
        amount = f"all its {total:,} cells" if total > 1 else "its one cell"
    verb = "shipped" if board.channel.release else "passed"
    head = f"has {verb} {amount} so far" if night.unfinished else f"{verb} {amount}"
    rest = [f"{n:,} {forms[n > 1]}" for fate, forms in _FATES.items() if (n := night.fates[fate])]
    if len(rest) == 1 and not done:
        rest[0] = f"all its {total:,} cells" if total > 1 else "its one cell"
        rest[0] += f" {_FATES[night.fates.most_common()[0][0]][total > 1]}"
    elif rest and not done:
        rest[0] = f"of its {words.count(total, 'cell')}, {rest[0]}"
    if night.empty_runs:
        rest.append(f"no cell is known of {words.count(night.empty_runs, 'run')}")
    listed = " and ".join(filter(None, [", ".join(rest[:-1]), *rest[-1:]]))
    return f"{name} {head}{listed and ': '}{listed}."


def _taken(board: Board, now: datetime) -> tuple[str, str]:
    """An onward channel has no nights: it ships when it takes a release."""
    source, last = board.channel.takes_from, board.last_promotion
    said = f"It has taken no release of {source} yet."
    if last:
        age = words.duration((now - last.at).total_seconds())
        cells = words.count(len(last.cells), "cell")
        said = f"It last took a release of {source} {age} ago, of {cells}."
    if ready := sum(not each.obstacles for each in board.ready):
        said += f" {words.count(ready, 'release is', 'releases are')} ready to go on."
    return "passed" if last else "pending", said


def headlines(board: Board, now: datetime, until: date | None = None) -> list[tuple[str, str]]:
    """A result and a sentence for the latest night and, while that runs, for the one before."""
    if board.channel.takes_from:
        return [] if until else [_taken(board, now)]
    days = sorted({build.night for build in board.gating}, reverse=True)
    if not days:
        return []
    latest, quiet = night_of(board, days[0]), now - board.gating[0].created_at
    if until:
        name = f"The night of {latest.day}"
        name = name if latest.day == until else f"No build started on {until}. {name}"
    elif quiet > timedelta(days=1):
        since = words.duration(quiet.total_seconds())
        name = f"Nothing was built last night, or for {since}. The night of {latest.day}"
    else:
        name = f"Last night ({latest.day})"
    found = [(latest.result, sentence(board, latest, name))]
    if latest.result == "pending" and days[1:] and not until:
        before = night_of(board, days[1])
        found.append((before.result, sentence(board, before, f"The night of {before.day}")))
    return found
