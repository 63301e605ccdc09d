"""The eight rules of docs/gate.md, applied to the description of a run. It imports no gate code.

`objections` are what the rules hold a cell for. `doubts` are where they leave the gate room to
hold one that has no objection.
"""

from fnmatch import fnmatchcase
from itertools import product

from tests.support.random_runs import AXES, Spot

OPEN = ("queued", "in_progress")
QUIET_MINUTES = 2


class Oracle:
    def __init__(self, run):
        self.run = run
        self.cells = [cell for cell in run.cells if run.built_families(cell)]
        self.records = [(x, record) for x in run.actors for t in x.tries for record in t.records]
        self.counted = [x for x in run.actors if self._counts(x) and not self._lacks_runner(x)]

    def must_ship(self):
        return self._shipping(lambda cell: [*self.objections(cell), *self.doubts(cell)])

    def may_ship(self):
        return self._shipping(lambda cell: list(self.objections(cell)))

    def _shipping(self, against):
        clear = {cell for cell in self.cells if not against(cell)}
        clear = {cell for cell in clear if self._is_vouched_for(cell, clear)}
        return clear if self.run.scope == "cell" or len(clear) == len(self.cells) else set()

    def objections(self, cell):
        yield from self._of_records(cell)
        for actor in self.counted:
            if cell in self._held_by(actor) and _result(actor) not in ("success", "skipped"):
                yield f"'{actor.name}' is {_result(actor)}"
        if not self._has_ended(cell):
            yield "a job may yet appear"
        if self.run.lacks_a_page or self.run.has_unreadable:
            yield "a part of the run is unknown"

    # Rule 1: what is planned

    def _legs(self, cell):
        return [Spot(cell, *x) for x in product(self.run.built_families(cell), self.run.shards)]

    def _is_excluded(self, cell, family):
        run = self.run
        if cell not in run.cells:
            return run.selects(run.exclusion, cell, family)
        return cell not in self.cells or family in set(run.families) - {*run.built_families(cell)}

    def _is_unplanned(self, spot):
        planned = spot.cell in self.cells and spot in (Spot(spot.cell), *self._legs(spot.cell))
        return not planned and not self._is_excluded(spot.cell, spot.family)

    # Rule 2: records

    def _of_records(self, cell):
        manifest = self._latest(Spot(cell))
        if not manifest:
            yield "no sound manifest"
        for leg in self._legs(cell):
            evidence = self._latest(leg)
            proven = evidence and manifest and evidence.build == manifest.build
            if not proven and not self._is_waived(leg):
                yield f"no passing evidence of {leg}"
        for actor, record in self.records:
            forgotten = self._is_signed(actor, record) and _ran_since(actor, record.attempt)
            is_about = record.spot.cell == cell or record.spot.cell not in self.run.cells
            if is_about and self._is_unplanned(record.spot) and not forgotten:
                yield f"a record for {record.spot}"

    def _latest(self, spot):
        """The one record of a spot's latest attempt, if it has no flaw."""
        jobs = [actor for actor in self.run.actors if spot in self._ties(actor)]
        records = {record for _, record in self.records if record.spot == spot}
        attempts = [x.attempt for x in (*records, *(actor.tries[-1] for actor in jobs))]
        latest = [record for record in records if record.attempt == max(attempts)]
        is_sound = len(latest) == 1 and not latest[0].flaw and not self._is_wrongly_excused(spot)
        return latest[0] if is_sound else None

    def _is_wrongly_excused(self, spot):
        """Rule 8: a job's word for a known failure counts only if the policy lists it today."""
        run, target = self.run, spot[:2]
        listed = run.selects(run.known, *target) and run.excused_test != "t::other"
        holds = listed and not run.known_ended
        return spot.family and run.selects(run.excused, *target) and not holds

    # Rules 3 and 4: jobs

    def _is_signed(self, actor, record):
        return actor.signs and record.flaw != "other run"

    def _ties(self, actor):
        own = {x.spot for each in actor.tries for x in each.records if self._is_signed(actor, x)}
        return own | ({actor.pattern_ties} - {None})

    def _targets(self, actor):
        """The cells that a job is about, each with a family or with None for all."""
        if ties := self._ties(actor):
            return {spot[:2] for spot in ties}
        known = self.cells if self.run.dispatched else self.run.cells
        fitting = [
            cell
            for cell in known
            if all(actor.says.get(axis, x) == x for axis, x in zip(AXES, cell, strict=True))
        ]
        return {(cell, actor.says.get("family")) for cell in fitting or self.cells}

    def _live_targets(self, actor):
        return {each for each in self._targets(actor) if not self._is_excluded(*each)}

    def _held_by(self, actor):
        cells = {cell for cell, _ in self._live_targets(actor)}
        return cells if cells <= set(self.cells) else set(self.cells)

    def _counts(self, actor):
        ignored = any(fnmatchcase(actor.name, each) for each in self.run.ignores)
        return self._live_targets(actor) and (self._ties(actor) or not ignored)

    def _lacks_runner(self, actor):
        """True for a job of bypassed targets that has never had a runner."""
        return _never_ran(actor) and all(
            self.run.is_bypassed(cell, each)
            for cell, family in self._live_targets(actor)
            for each in ([family] if family else self.run.built_families(cell))
        )

    def _has_ended(self, cell):
        run = self.run
        if run.finished:
            return True
        if run.scope == "cell":
            return self._are_quiet([x for x in self.counted if cell in self._held_by(x)])
        queued = (x for x in run.actors if self._counts(x) and _result(x) == "queued")
        return any(map(self._lacks_runner, queued)) and self._are_quiet(self.counted)

    def _are_quiet(self, actors):
        return all(
            each.tries[-1].end not in OPEN
            and each.ended_at(each.tries[-1].attempt) + QUIET_MINUTES <= self.run.now
            for each in actors
        )

    # Rule 5: bypasses

    def _is_waived(self, leg):
        recorded = any(record.spot == leg for _, record in self.records)
        ran = any(x.pattern_ties == leg and not _never_ran(x) for x in self.run.actors)
        return self.run.is_bypassed(leg.cell, leg.family) and not recorded and not ran

    def _is_tested(self, cell):
        """Whether some target had all its legs run, or some leg that ran did not pass."""
        ran = [leg for leg in self._legs(cell) if not self._is_waived(leg)]
        waived = {leg.family for leg in self._legs(cell) if leg not in ran}
        red = {leg for x in self.run.actors if _result(x) != "success" for leg in self._ties(x)}
        return any(leg.family not in waived or leg in red or not self._latest(leg) for leg in ran)

    def _is_vouched_for(self, cell, clear):
        if self._is_tested(cell):
            return True
        tested = [x for x in self.cells if x[2] == cell[2] and self._is_tested(x)]
        tested = [x for x in tested if x[0] == cell[0]] or tested
        covered = all(self.run.has_entry(cell, each) for each in self.run.built_families(cell))
        return covered and tested and clear.issuperset(tested)

    # Rule 7: doubt

    def doubts(self, cell):
        run = self.run
        for actor, record in self.records:
            if record.flaw == "other commit" and record.spot.cell == cell:
                yield "two records differed in an earlier attempt"
            is_odd = self._is_unplanned(record.spot) or record.spot.cell not in run.cells
            if is_odd and _result(actor) != "success":
                yield "a red job once gave other labels"
        built = {spot.cell for x in run.actors for spot in self._ties(x) if not spot.family}
        built |= {record.spot.cell for _, record in self.records if not record.spot.family}
        for actor in self.counted:
            tested = {spot.cell for spot in self._ties(actor)}
            if not tested <= built and (not run.finished or _result(actor) != "success"):
                yield "a test of a cell with no build may be of any cell's wheels"
        if not run.dispatched and not {x[2] for x in built} >= {x[2] for x in self.cells}:
            yield "nothing tells that a ref is part of this run"
        silent = (x for x in run.actors if any(t.attempt > 1 and not t.records for t in x.tries))
        unsigned = (record.spot for x, record in self.records if not x.signs)
        if not all(map(self._ties, silent)) and any(spot.family for spot in unsigned):
            yield "a record that names no job may be of one that ran again"
        last = [x.tries[-1].attempt for x in run.actors if not x.signs and not self._ties(x)]
        if sum(attempt > 1 for attempt in last) > 1 and len(set(last)) > 1:
            yield "the new records that name no job may all be of one"
        again = [x for x in run.actors if x.name == "job" and x.tries[-1].attempt > 1]
        if again[1:] and any(t.end != "success" or not t.records for x in again for t in x.tries):
            yield "it is unknown which namesake ran again"
        if not run.finished and not any(cell in self._held_by(x) for x in self.counted):
            yield "no job tells that the cell has ended"
        unheard = (leg for x in self.cells if x[2] == cell[2] for leg in self._legs(x))
        if run.scope == "cell" and not run.finished and any(map(self._is_waived, unheard)):
            yield "a bypassed leg may yet run"


def _result(actor):
    """How a job stands. A skip hides no earlier result."""
    return next((x.end for x in actor.tries[::-1] if x.end != "skipped"), "skipped")


def _never_ran(actor):
    return all(each.end in ("skipped", "no runner", "queued") for each in actor.tries)


def _ran_since(actor, attempt):
    return any(each.attempt > attempt and each.end != "skipped" for each in actor.tries)
