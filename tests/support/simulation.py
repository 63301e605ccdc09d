"""Nights of nine families on unreliable runners, through the real server."""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import product

from tests.support.policies import POLICY, changed
from tests.support.runs import unnamed

FAMILIES = [f"gfx{number}" for number in range(1, 10)]
INFRASTRUCTURE_RATE = 0.1


def policy(pythons):
    families = "".join(
        f'[families.{name}]\ndevices = ["{name}"]\nrunners.linux = "{name}"\n' for name in FAMILIES
    )
    own = POLICY[POLICY.index("[families.") : POLICY.index("[workflows.linux]")]
    return changed('python = ["3.12"]', f"python = {pythons}", changed(own, families))


def fan_out_policy(pythons):
    cells = f'python = {pythons}\nscope = "cell"'
    return changed('python = ["3.12", "3.13"]', cells, policy(["3.12"]))


def break_runner(job, how):
    """End a queued job in one of the ways that are no fault of the code."""
    if how == "no runner":
        job.status = "in_progress"
        return job.finish("failure", steps={})
    steps = {
        "lost": {"Set up job": "success", "Run smoke tests": "success", "Run PyTorch tests": None},
        "set-up": {"Set up job": "failure", "Run PyTorch tests": "skipped"},
    }
    if how == "lost":
        return job.interrupt(how, steps=steps[how])
    return job.finish("failure", steps=steps[how])


@dataclass
class Result:
    good: int = 0
    good_shipped: int = 0
    good_at_first_try: int = 0
    bad: int = 0
    bad_shipped: int = 0
    first_jobs: int = 0
    extra_jobs: int = 0


@dataclass
class Cell:
    """Its real failure would pass if it were run again, so one wrong retry would ship it."""

    pipeline: object
    name: str
    broken: str | None
    tries: Counter = field(default_factory=Counter)
    has_failed: bool = False
    troubled: bool = False

    def play(self):
        """Run the cell's jobs of the latest attempt."""
        pipeline = self.pipeline
        if pipeline.job().status != "completed":
            pipeline.build()
        for family in FAMILIES:
            if pipeline.job(family).status != "completed":
                self._test(family)

    def _test(self, family):
        self.tries[family] += 1
        # Each execution has dice of its own, so the order of the server's work changes nothing.
        dice = random.Random(f"{self.name} {family} {self.tries[family]}")
        if dice.random() < INFRASTRUCTURE_RATE:
            self.troubled = True
            break_runner(self.pipeline.job(family), dice.choice(["lost", "set-up", "no runner"]))
        elif family == self.broken and not self.has_failed:
            self.has_failed = True
            shown = self.pipeline.evidence(family, {f"test of {self.name}": "It failed."})
            self.pipeline.test(family, "failure", evidence=shown)
        else:
            self.pipeline.test(family)


async def simulate(world, *, nights, refs, pythons, bad_per_night, seed, patterns=True):
    """`world` is yet to be started. The policy's retry table is the default."""
    refs = [f"release/2.{11 + number}" for number in range(refs)]
    pythons = [f"3.{10 + number}" for number in range(pythons)]
    await world.start(policy(pythons) if patterns else unnamed(policy(pythons)))
    cells, dice = {}, random.Random(seed)
    for night in range(nights):
        bad = dice.sample(list(product(pythons, refs)), bad_per_night)
        broken = {key: dice.choice(FAMILIES) for key in bad}
        for ref in refs:
            world.source.push(ref)
        while runs := await _open_runs(world):
            for run in runs:
                if run.id not in cells:
                    pipeline = await world.pipeline(run)
                    key = (pipeline.python, pipeline.ref)
                    cells[run.id] = Cell(pipeline, f"{seed} {night} {key}", broken.get(key))
                cells[run.id].play()
                run.finish()
        await world.skip(86400)
    return _count(cells, {receipt.run_id for receipt in world.receipts()})


async def fan_out_calls(world, *, seed, patterns=True):
    """One run of 26 cells and 260 jobs, one of which really fails. Its cost, and what shipped."""
    text = fan_out_policy([f"3.{number}" for number in range(10, 36)])
    await world.start(text if patterns else unnamed(text))
    story = await world.fan_out()
    cells = [Cell(each, f"{seed} {each.python}", None) for each in story.cells]
    cells[0].broken = FAMILIES[0]
    while await _open_runs(world):
        for cell in cells:
            cell.play()
            await world.settle()
        story.run.finish()
    calls = sum(call.counted for call in world.github.calls)
    shipped = [cell.python for receipt in world.receipts("fanout") for cell in receipt.cells]
    bad = shipped.count(cells[0].pipeline.python)
    return calls, story.run.attempt, len(shipped) - bad, bad


async def _open_runs(world):
    # Two minutes pass, since GitHub takes only so many writes in one.
    await world.skip(61)
    await world.skip(61)
    return [run for run in world.repo.runs if run.status != "completed"]


def _count(cells, shipped):
    result = Result()
    for run_id, cell in cells.items():
        if cell.broken:
            result.bad += 1
            result.bad_shipped += run_id in shipped
        else:
            result.good += 1
            result.good_shipped += run_id in shipped
            result.good_at_first_try += not cell.troubled
        result.first_jobs += len(cell.tries)
        result.extra_jobs += cell.tries.total() - len(cell.tries)
    return result
