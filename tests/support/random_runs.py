"""Seeded policies and runs, each as a plain description and as the facts that the gate reads."""

import random
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import product
from typing import NamedTuple

from bot.gate.terms import Terms
from bot.policy.cell import Cell
from bot.policy.load import load_policy
from bot.wheels.manifest import StagedFile
from tests.support import runs

ONLY, FAMILIES = "wheels", ("sm80", "sm90")
AXES = ("platform", "python", "ref")


class Spot(NamedTuple):
    """A build, or with a family a leg."""

    cell: tuple[str, str, str]
    family: str | None = None
    shard: str | None = None


class Record(NamedTuple):
    spot: Spot
    attempt: int
    build: int
    """The attempt that built its bytes."""
    flaw: str | None = None


class Try(NamedTuple):
    attempt: int
    end: str
    """A conclusion, a status, or "no runner"."""
    records: tuple[Record, ...] = ()


@dataclass(eq=False)
class Actor:
    """A job, through all attempts."""

    name: str
    says: dict[str, str]
    """The values of axes, and the family, that its name holds."""
    duties: list[Spot] = field(default_factory=list)
    pattern_ties: Spot | None = None
    signs: str | None = None
    """How its records name it: "id", "runner" or not at all."""
    tries: list[Try] = field(default_factory=list)

    def ended_at(self, attempt):
        return attempt * 100 + (10 if self.duties and not self.duties[-1].family else 30)


class RandomRun:
    def __init__(self, seed):
        self._dice = random.Random(seed)
        self._choose_policy()
        self._choose_known_failure(random.Random(-seed - 1))
        self.actors = self._choose_jobs()
        self._play()

    def _pick(self, *choices):
        return self._dice.choice(choices)

    def _chance(self, share):
        return self._dice.random() < share

    def _choose_policy(self):
        pick = self._pick
        self.patterns, self.scope = pick(True, False), pick("run", "cell")
        self.families, self.shards = pick(FAMILIES, FAMILIES, (ONLY,)), pick((None,), ("a", "b"))
        self.values = {
            "platform": pick(["linux"], ["linux", "windows"]),
            "python": pick(["3.1", "3.12"], ["3.12", "3.13", "3.13t"]),
            "ref": pick(["v1"], ["v1"], ["v1", "v2"]),
        }
        self.cells = list(product(*self.values.values()))
        selectors = [{"python": "3.12"}]
        selectors += [{axis: found[1]} for axis, found in self.values.items() if found[1:]]
        if self.families[1:]:
            selectors += [{"family": "sm90"}, {"family": "sm80", "python": "3.12"}]
        self.exclusion, self.bypass = pick(None, pick(*selectors)), pick(None, pick(*selectors))
        self.bypass_ended = self._chance(0.15)
        self.family_bypasses = self.families[1:] and pick((), (), ("sm90",), ("sm90",), FAMILIES)
        self.ignores = pick([], ["docs*"], ["docs*", "Test *", "job*"])
        self.dispatched = self._chance(0.3)

    def _choose_known_failure(self, dice):
        """An entry for one test, and the targets on which the jobs excuse a test."""
        selectors = [{"platform": "linux"}, {"python": "3.12"}, {"family": self.families[-1]}]
        self.known = dice.choice([*selectors[: 1 + len(self.families)], None])
        self.known_ended, self.excused = dice.random() < 0.15, None
        if self.known and dice.random() < 0.6:
            self.excused = self.known if dice.random() < 0.8 else dice.choice(selectors)
        self.excused_test = dice.choice(["t::known[a b]"] * 7 + ["t::other"])

    def selects(self, selector, cell, family):
        values = dict(zip(AXES, cell, strict=True), family=family)
        return bool(selector) and selector.items() <= values.items()

    def built_families(self, cell):
        return [each for each in self.families if not self.selects(self.exclusion, cell, each)]

    def is_bypassed(self, cell, family):
        return family in self.family_bypasses or self.has_entry(cell, family)

    def has_entry(self, cell, family):
        """Whether a `[[bypass]]` that is in force covers a target."""
        return self.selects(self.bypass, cell, family) and not self.bypass_ended

    def _choose_jobs(self):
        spots = []
        heeds_exclusion = self.dispatched or self._chance(0.5)
        for cell in self.cells:
            families = self.built_families(cell) if heeds_exclusion else self.families
            legs = [Spot(cell, *each) for each in product(families, self.shards)]
            spots += [Spot(cell), *legs] if legs else []
        shape = self._pick("apart", "apart", "apart", "apart", "by cell", "all in one")
        self.naming = self._pick("telling", "telling", "telling", "mute", "same")
        if shape == "apart":
            actors = [self._actor([spot]) for spot in spots]
        elif shape == "by cell":
            cells = dict.fromkeys(spot.cell for spot in spots)
            actors = [self._actor([x for x in spots if x.cell == cell]) for cell in cells]
        else:
            actors = [Actor("wheels", {}, spots)]
        signs = self._pick(["id"], ["runner"], [None], ["id", "runner", None])
        for number, actor in enumerate(actors):
            actor.signs = self._pick(*signs)
            if self.naming != "telling":
                actor.name = "job" if self.naming == "same" else f"job #{number}"
                actor.says, actor.pattern_ties = {}, None
        others = [Actor("sdist", {}), Actor("docs (html)", {})]
        others.append(Actor("lint py3.12", {"python": "3.12"}))
        if self.families[1:]:
            others.append(Actor("bench-sm90", {"family": "sm90"}))
        return actors + [each for each in others if self._chance(0.5)]

    def _actor(self, duties):
        cell, family, shard = spot = duties[0]
        says, words = dict(zip(AXES, cell, strict=True)), ["Test" if family else "Build", *cell]
        if family and family != ONLY:
            says["family"] = family
        name = " ".join(filter(None, [*words, says.get("family"), shard]))
        return Actor(name, says, duties, spot if self.patterns else None)

    def _play(self):
        self.attempts, self.finished = self._pick(1, 1, 2, 2, 3), self._chance(0.7)
        self._staged = {}
        self._unrun = self._pick(None, "absent", "skipped", "no runner", "queued")
        for attempt in range(1, self.attempts + 1):
            chosen = self.actors if attempt == 1 else self._to_run_again()
            count = min(self._pick(0, 1, 1, 2), len(chosen))
            unlucky = self._dice.sample(chosen, count)
            unlucky += [each for each in chosen if not each.duties and self._chance(0.1)]
            for actor in chosen:
                if found := self._try(actor, attempt, actor in unlucky):
                    actor.tries.append(found)
        self.actors = [each for each in self.actors if each.tries]
        self.now = self.attempts * 100 + self._pick(31, 45, 45)
        self.lacks_a_page, self.has_unreadable = self._chance(0.02), self._chance(0.02)

    def _to_run_again(self):
        """The red jobs and one more. The tests of a new build usually follow it."""
        red = [x for x in self.actors if x.tries and x.tries[-1].end not in ("success", "skipped")]
        chosen = [x for x in red if self._chance(0.9)] + [self._pick(*self.actors)]
        built = {x.cell for actor in chosen for x in actor.duties if not x.family}
        if self._chance(0.8):
            chosen += [x for x in self.actors if x.duties and x.duties[0].cell in built]
        return [each for each in self.actors if each in chosen]

    def _try(self, actor, attempt, unlucky):
        may_be_open = attempt == self.attempts and not self.finished
        spots = [x for x in actor.duties if not (x.family and self._unrun and self._is_spared(x))]
        end, flaw, leaves = "success", None, True
        if unlucky and actor.duties and self._chance(0.5):
            flaw = self._pick(*FLAWS)
        elif unlucky:
            ends = ("failure", "failure", "cancelled", "neutral", "skipped", "no runner", "absent")
            end = self._pick(*ends, *("queued", "in_progress") * 3 * may_be_open)
            leaves = end in ("failure", "cancelled", "neutral") and self._chance(0.6)
            flaw = self._pick(None, "failed tests") if end == "failure" else None
        elif actor.duties and not spots:
            end = "no runner" if self._unrun == "queued" and not may_be_open else self._unrun
        if end == "absent":
            return None
        spots = (actor.duties if unlucky else spots) if leaves else []
        hit = self._pick(*spots) if spots else None
        records = [y for x in spots for y in self._records(x, attempt, flaw if x is hit else None)]
        return Try(attempt, end, tuple(records))

    def _is_spared(self, spot):
        """Whether the workflow takes a leg for bypassed, also where the bypass has ended."""
        return spot.family in self.family_bypasses or self.selects(self.bypass, *spot[:2])

    def _records(self, spot, attempt, flaw):
        if flaw == "none":
            return []
        if not spot.family:
            self._staged[spot.cell] = attempt
        elif spot.cell not in self._staged:
            return []
        sound = Record(spot, attempt, self._staged[spot.cell])
        if flaw in ("twice", "two that differ"):
            return [sound, sound if flaw == "twice" else sound._replace(flaw="other commit")]
        if flaw == "further record":
            return [sound, sound._replace(spot=self._unplanned(spot))]
        if flaw == "wrong labels":
            return [sound._replace(spot=self._unplanned(spot))]
        return [sound._replace(flaw=flaw if spot.family or flaw == "other run" else None)]

    def _unplanned(self, spot):
        others = [spot._replace(cell=("macos", *spot.cell[1:]))]
        if spot.family:
            others += [spot._replace(family="sm75"), spot._replace(shard="z")]
        return self._pick(*others)

    @property
    def policy(self):
        lines = ["version = 1"]
        runners = ", ".join(f'{each} = "gpu"' for each in self.values["platform"])
        for name in self.families if self.families[1:] else ():
            flag = str(name in self.family_bypasses).lower()
            lines += [f"[families.{name}]", f"runners = {{ {runners} }}"]
            lines.append(f"bypass_tests_for_releases = {flag}")
        lines += _entry("exclude", self.exclusion)
        until = f"until = 2026-08-{20 if self.bypass_ended else 21}"
        lines += _entry("bypass", self.bypass, 'reason = "No runner"', until)
        until = f"until = 2026-08-{20 if self.known_ended else 21}"
        known = 'tests = ["t::known[*]"]', 'issue = "https://example.com/1"', until
        lines += _entry("known_failure", self.known, *known)
        lines += ["[workflows.w]", 'file = "w.yml"', "fan_out = true"]
        lines += [f"platforms = {self.values['platform']}"]
        lines += [f"ignore_jobs = {self.ignores}"] * bool(self.ignores)
        lines += [f"test_matrix = {{ shard = {list(self.shards)} }}"] * bool(self.shards[1:])
        if self.patterns:
            cell = "{platform} {python} {ref}"
            leg = " {family}" * bool(self.families[1:]) + " {shard}" * bool(self.shards[1:])
            lines += [f'build_job = "Build {cell}"', f'test_job = "Test {cell}{leg}"']
        lines += ["[channels.c]", 'observe = ["push"]', 'workflows = ["w"]']
        lines += [f"python = {self.values['python']}", f"refs = {self.values['ref']}"]
        lines += [f'scope = "{self.scope}"', 'staging = "s3://wheels/staging/"']
        return "\n".join([*lines, 'release = "s3://wheels/release/"'])

    @property
    def terms(self):
        policy = load_policy(self.policy)
        cells = tuple(Cell(*x) for x in self.cells if self.dispatched and self.built_families(x))
        return Terms(policy, policy.channels["c"], policy.workflows["w"], cells, day=TODAY)

    @property
    def facts(self):
        jobs, artifacts = [], []
        for number, actor in enumerate(self.actors):
            tries, job = {each.attempt: each for each in actor.tries}, None
            for attempt in range(actor.tries[0].attempt, self.attempts + 1):
                if attempt in tries:
                    job = _job(actor, number, tries[attempt])
                    artifacts += [self._artifact(actor, job, x) for x in tries[attempt].records]
                jobs.append(job.replace(id=attempt * 1000 + number, run_attempt=attempt))
        if self.has_unreadable:
            artifacts.append(runs.unreadable())
        for each in (jobs, artifacts):
            random.Random(len(jobs)).shuffle(each)
        return runs.facts(
            jobs,
            artifacts,
            finished=self.finished,
            attempt=self.attempts,
            jobs_missing=int(self.lacks_a_page),
            read_at=runs.at(self.now),
        )

    def _artifact(self, actor, job, record):
        cell, family, shard = record.spot
        labels = dict(zip(AXES, cell, strict=True), run_attempt=record.attempt)
        labels |= {"id": {"check_run_id": job.id}, "runner": {"runner": job.runner_name}}.get(
            actor.signs, {}
        )
        labels |= {"run_id": 8} if record.flaw == "other run" else {}
        digest, minute = f"{record.build:064x}", actor.ended_at(record.attempt) - 1
        if not family:
            files = (StagedFile(name=runs.WHEEL, size=1, sha256=digest, etag="e"),)
            families = tuple(self.built_families(cell) or self.families)
            commit = "b" * 40 if record.flaw else None
            return runs.manifest(minute, **labels, families=families, files=files, commit=commit)
        content = {"installed": (runs.installed(sha256=digest),)}
        if self.selects(self.excused, cell, family):
            content["reports"] = (runs.junit(failed=1).replace(known=(self.excused_test,)),)
        content |= _CONTENT.get(record.flaw, {})
        axes = {"shard": shard} if shard else {}
        return runs.evidence(family, minute, **labels, **content, axes=axes)


TODAY = date(2026, 8, 21)
_CONTENT = {
    "failed tests": {"reports": (runs.junit(failed=1),)},
    "mostly skipped": {"reports": (runs.junit(skipped=9),)},
    "other bytes": {"installed": (runs.installed(sha256="b" * 64),)},
    "other commit": {"reports": (runs.junit(tests=11),)},
}
FLAWS = (
    *("none", "none", "failed tests", "mostly skipped", "other bytes", "other run"),
    *("twice", "two that differ", "further record", "wrong labels"),
)


def _entry(kind, selector, *more):
    keys = {"platform": "platforms", "python": "python", "ref": "refs", "family": "families"}
    lines = [f'{keys[axis]} = ["{value}"]' for axis, value in (selector or {}).items()]
    return [f"[[{kind}]]", *lines, *more] if selector else []


def _job(actor, number, played):
    ran = played.end not in ("no runner", "queued", "skipped")
    job = runs.job(
        actor.name,
        "cancelled" if played.end == "no runner" else played.end,
        id=played.attempt * 1000 + number,
        attempt=played.attempt,
        start=actor.ended_at(played.attempt) - 10,
        steps={"Run": "success"} if ran else {},
        runner_name=f"runner {number}" if ran else None,
    )
    return job.replace(started_at=job.started_at + timedelta(seconds=number))
