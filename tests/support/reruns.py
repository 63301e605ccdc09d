"""Runs played from attempt to attempt through the gate and the retry decisions, without I/O."""

import random
import zlib
from collections import Counter
from dataclasses import replace
from itertools import count

from bot.builds.model import Build
from bot.builds.taken_along import mark_taken_along
from bot.gate.facts import Ending, Run
from bot.gate.judge import judge
from bot.policy.automation import Retry
from bot.retries.attempts import next_attempt
from bot.retries.causes import Causes
from bot.retries.decisions import RetryCase
from bot.retries.model import RetryLog, RetryRequest
from bot.retries.triage import History, diagnose
from bot.wheels.evidence import FailedTest
from tests.support.runs import (
    REF,
    STEPS,
    evidence,
    facts,
    job,
    junit,
    manifest,
    of_job,
    terms,
    unnamed,
)
from tests.support.simulation import FAMILIES, INFRASTRUCTURE_RATE, fan_out_policy

CUT = {"Run PyTorch tests": "cancelled"}
PASS = {"conclusion": "success", "steps": STEPS}
REAL = {"conclusion": "failure", "steps": {"Run PyTorch tests": "failure"}}
LOST = {"conclusion": "failure", "steps": CUT, "ending": Ending(kind="runner_lost")}
SIBLING = {"conclusion": "cancelled", "steps": CUT, "ending": Ending(kind="fail_fast")}
DEAD = {"conclusion": "cancelled", "ending": Ending(kind="queue_expired"), "steps": {}}
STOPPED = {"conclusion": "cancelled", "steps": CUT, "ending": Ending(kind="person")}


FAILING = {"reports": (junit(failed=1),), "failures": (FailedTest(name="test_a", message="No."),)}
_copy_ids = count(10**9)


def retry_case(held, run, *, conclusion="failure", past=None, today=None, rules=(), **record):
    """`rules` are the keys of `retry`, and `record` holds the build's fields."""
    held = replace(held, channel=held.channel.replace(retry=Retry(**dict(rules))))
    fields = {"cells": (), "cancellation": None, "retry_log": RetryLog()} | record
    build = Build.model_construct(**fields)
    status, conclusion = ("completed", conclusion) if run.finished else ("in_progress", None)
    told = Run.model_construct(id=7, attempt=run.attempt, status=status, conclusion=conclusion)
    verdict, causes = judge(held, run), Causes(held, run, build.retry_log.requeued)
    found = diagnose(verdict, causes, past or History([], {}))
    return RetryCase(held, today or held, build, told, run, verdict, found)


class Story:
    def __init__(self, held, jobs, requeued=(), **rules):
        self.held, self.jobs, self.rules = held, list(jobs), rules
        self.log = RetryLog(requeued=requeued)
        self.attempt, self.may_take_along, self.artifacts = 1, True, None
        self.today, self.past = None, None
        self.needs = {}
        """By a job's name, the names of those that it needs."""

    def case(self, finished=True):
        unknown = dict.fromkeys(range(2, self.attempt + 1))
        jobs = mark_taken_along(self.jobs, unknown | self.log.unwanted)
        run = facts(jobs, self.artifacts, attempt=self.attempt, finished=finished)
        ends = {each.conclusion for each in self.jobs if each.run_attempt == self.attempt}
        return retry_case(
            self.held,
            run,
            conclusion="failure" if "failure" in ends else "cancelled",
            past=self.past,
            today=self.today,
            rules=self.rules,
            retry_log=self.log,
        )

    def ask(self, *families):
        """A person asks for everything that failed, or for some families."""
        number = self.attempt
        request = RetryRequest(id=str(number), actor="ann", attempt=number, families=families)
        self.log = self.log.replace(requests=(*self.log.requests, request))

    def run_again(self, before, end):
        ending = end(before.name) if callable(end) else end
        return job(before.name, attempt=self.attempt, start=20 * self.attempt, **ending)

    def step(self, end=PASS):
        """Play the next attempt, and return the jobs that it re-ran. `end` may go by the name."""
        self.last = case = self.case()
        if not (due := next_attempt(case, case.automatic(), may_take_along=self.may_take_along)):
            return []
        self.attempt = number = due.rerun.attempt
        again = []
        for each in [each for each in self.jobs if each.run_attempt == number - 1]:
            follows = set(again).intersection(self.needs.get(each.name, ()))
            if follows or each.id == due.job_id or (due.job_id is None and each.failed):
                again.append(each.name)
                self.add(self.run_again(each, end), each)
            else:
                self.add(each.replace(run_attempt=number, id=next(_copy_ids)), each)
        self.log = self.log.replace(reruns=(*self.log.reruns, due.rerun))
        return again

    def add(self, listing, before):
        self.jobs.append(listing)

    def play(self, end=PASS):
        return [name for again in iter(lambda: self.step(end), []) for name in again]


class LargeRun(Story):
    """A fan-out run on unreliable runners. Each real failure would pass if it were run again.

    Each job that keeps its runner leaves its record. `names` says what the jobs' names are worth.
    """

    NAMES = ("patterns", "name the cell", "say nothing", "are all the same")

    def __init__(self, seed, *, cells=26, bad=1, rate=INFRASTRUCTURE_RATE, names=NAMES[0], **rules):
        self.seed, self.rate, self.tries = seed, rate, Counter()
        pythons = [f"3.{10 + number}" for number in range(cells)]
        self.bad = set(pythons[:bad])
        self._yet_to_fail = {(each, FAMILIES[0]) for each in self.bad}
        policy = fan_out_policy(pythons)
        policy = policy if names == "patterns" else unnamed(policy)
        super().__init__(terms(policy, "fanout", "fanout"), [], **rules)
        self.artifacts, self._targets = [], {}

        def spelt(name):
            if names == "are all the same":
                return "job"
            return f"job {zlib.crc32(name.encode()):x}" if names == "say nothing" else name

        for python in pythons:
            self.jobs.append(built := job(spelt(f"py {python} | {REF} / Build")))
            self.artifacts.append(manifest(python=python, families=(*FAMILIES,), **of_job(built)))
            for family in FAMILIES:
                name = spelt(f"py {python} | {REF} / Test | {family}")
                self.jobs.append(self._test(name, (python, family)))

    def _test(self, name, target):
        """The dice are those of `simulation.Cell`, so a seed plays alike through the server."""
        self.tries[target] += 1
        python, family = target
        dice = random.Random(f"{self.seed} {python} {family} {self.tries[target]}")
        end = LOST if dice.random() < self.rate else REAL if target in self._yet_to_fail else PASS
        ran = job(name, attempt=self.attempt, start=20 * self.attempt, **end)
        # No two jobs have the same times.
        ran = ran.replace(completed_at=ran.completed_at.replace(microsecond=len(self.jobs)))
        self._targets[ran.id] = target
        if end is not LOST:
            self._yet_to_fail.discard(target)
            shown = FAILING if end is REAL else {}
            self.artifacts.append(evidence(family, python=python, **of_job(ran), **shown))
        return ran

    def run_again(self, before, end):
        return self._test(before.name, self._targets[before.id])

    def add(self, listing, before):
        self._targets[listing.id] = self._targets.get(before.id)
        super().add(listing, before)

    def shipped(self):
        """Play it to its end, and return the Pythons of the cells that ship."""
        self.play()
        return {cell.python for group in self.last.verdict.shipments for cell in group}
