"""Runs played from attempt to attempt through the gate and the retry decisions, without I/O."""

import random
from collections import Counter

from bot.builds.model import Build
from bot.builds.taken_along import joint_reruns, mark_taken_along
from bot.gate.facts import Ending, Run
from bot.gate.judge import judge
from bot.policy.automation import Retry
from bot.retries.attempts import next_attempt
from bot.retries.causes import Causes
from bot.retries.decisions import RetryCase
from bot.retries.model import RetryLog, RetryRequest
from bot.retries.support_jobs import lost_support_jobs
from bot.retries.triage import History, diagnose
from tests.support.runs import REF, STEPS, facts, job, terms
from tests.support.simulation import FAMILIES, INFRASTRUCTURE_RATE, fan_out_policy

CUT = {"Run PyTorch tests": "cancelled"}
PASS = {"conclusion": "success", "steps": STEPS}
REAL = {"conclusion": "failure", "steps": {"Run PyTorch tests": "failure"}}
LOST = {"conclusion": "failure", "steps": CUT, "ending": Ending(kind="runner_lost")}
SIBLING = {"conclusion": "cancelled", "steps": CUT, "ending": Ending(kind="fail_fast")}
DEAD = {"conclusion": "cancelled", "ending": Ending(kind="queue_expired"), "steps": {}}
STOPPED = {"conclusion": "cancelled", "steps": CUT, "ending": Ending(kind="person")}


class Story:
    def __init__(self, held, jobs, requeued=(), **rules):
        self.held, self.jobs, self.rules = held, list(jobs), Retry(**rules)
        self.log = RetryLog(requeued=requeued)
        self.attempt, self.may_take_along, self.artifacts = 1, True, None

    def case(self, finished=True):
        unknown = dict.fromkeys(joint_reruns(self.jobs, self.attempt))
        jobs = mark_taken_along(self.jobs, unknown | self.log.unwanted)
        run = facts(jobs, self.artifacts, attempt=self.attempt, finished=finished)
        ends = {each.conclusion for each in self.jobs if each.run_attempt == self.attempt}
        told = Run.model_construct(
            attempt=self.attempt,
            status="completed" if finished else "in_progress",
            conclusion="failure" if "failure" in ends else "cancelled",
        )
        verdict, causes = judge(self.held, run), Causes(self.held, run, self.log.requeued)
        found = diagnose(verdict, causes, History([], {}))
        found += tuple(lost_support_jobs(verdict, run, causes))
        record = Build.model_construct(cells=(), cancellation=None, retry_log=self.log)
        return RetryCase(self.rules, record, told, run, verdict, found)

    def ask(self):
        """A person asks for everything that failed."""
        request = RetryRequest(id=str(self.attempt), actor="ann", attempt=self.attempt)
        self.log = self.log.replace(requests=(*self.log.requests, request))

    def step(self, end=PASS):
        """Play the next attempt, and return the jobs that it re-ran. `end` may go by the name."""
        self.last = case = self.case()
        if not (due := next_attempt(case, case.automatic(), may_take_along=self.may_take_along)):
            return []
        self.attempt = number = due.rerun.attempt
        again = []
        for each in [each for each in self.jobs if each.run_attempt == number - 1]:
            if each.id == due.job_id or (due.job_id is None and each.failed):
                again.append(each.name)
                ending = end(each.name) if callable(end) else end
                self.jobs.append(job(each.name, attempt=number, start=20 * number, **ending))
            else:
                self.jobs.append(each.replace(run_attempt=number))
        self.log = self.log.replace(reruns=(*self.log.reruns, due.rerun))
        return again

    def play(self, end=PASS):
        return [name for again in iter(lambda: self.step(end), []) for name in again]


class LargeRun(Story):
    """A fan-out run on unreliable runners. Each real failure would pass if it were run again."""

    def __init__(self, seed, *, cells=26, bad=1, rate=INFRASTRUCTURE_RATE, **rules):
        self.seed, self.rate, self.tries = seed, rate, Counter()
        pythons = [f"3.{10 + number}" for number in range(cells)]
        self.bad = set(pythons[:bad])
        self._yet_to_fail = {f"py {each} | {REF} / Test | {FAMILIES[0]}" for each in self.bad}
        jobs = [job(f"py {each} | {REF} / Build") for each in pythons]
        names = [f"py {each} | {REF} / Test | {family}" for each in pythons for family in FAMILIES]
        jobs += [job(name, start=20, **self.end(name)) for name in names]
        super().__init__(terms(fan_out_policy(pythons), "fanout", "fanout"), jobs, **rules)

    def end(self, name):
        """The dice are those of `simulation.Cell`, so a seed plays alike through the server."""
        self.tries[name] += 1
        _, python, *_, family = name.split()
        if random.Random(f"{self.seed} {python} {family} {self.tries[name]}").random() < self.rate:
            return LOST
        if name in self._yet_to_fail:
            self._yet_to_fail.remove(name)
            return REAL
        return PASS

    def shipped(self):
        """Play it to its end, and return the Pythons of the cells that ship."""
        self.play(self.end)
        return {cell.python for cell in self.last.verdict.shipping}
