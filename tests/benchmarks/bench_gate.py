"""The gate on 260 jobs and on 2,600.

python -m tests.benchmarks gate
"""

import time
from statistics import median

from bot.gate.facts import RunFacts
from bot.gate.judge import judge
from tests.benchmarks.nightly import FAMILIES, nightly_policy
from tests.benchmarks.targets import report, run
from tests.support.runs import job, terms


def measure(refs):
    """The first verdict's milliseconds, and the median of the next twenty."""
    policy, jobs, times = nightly_policy(refs), [], []
    channel = terms(policy).channel
    for cell in (f"py {python} | {ref}" for ref in channel.refs for python in channel.python):
        jobs.append(job(f"{cell} / Build"))
        steps = {"Set up job": "success", "Run PyTorch tests": "success"}
        jobs += [job(f"{cell} / Test | {family}", start=20, steps=steps) for family in FAMILIES]
    for _ in range(21):
        held_to, facts = terms(policy), RunFacts(tuple(jobs), finished=True)
        start = time.process_time()
        verdict = judge(held_to, facts)
        times.append((time.process_time() - start) * 1000)
        assert (verdict.state, len(verdict.cells) * 13) == ("passed", len(jobs))
    return times[0], median(times[1:])


def main(_root):
    (first, small), (_, large) = measure(4), measure(40)
    report(f"260 jobs: {small:.1f} ms (a process's first: {first:.1f} ms)", "20 ms", small < 20)
    figure = f"2,600 jobs: {large:.1f} ms, {large / small:.1f} times as long"
    report(figure, "linear, taken as 13 times", large / small < 13)


if __name__ == "__main__":
    run(main)
