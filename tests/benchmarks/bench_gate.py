"""The gate on 260 jobs and on 2,600, with a manifest for each build and evidence for each test.

python -m tests.benchmarks gate
"""

import gc
import time
from statistics import median

from bot.gate.judge import judge
from tests.benchmarks.nightly import FAMILIES, cell_artifacts, nightly_policy
from tests.benchmarks.targets import note, report, run
from tests.support.runs import facts, job, terms


def _left_by(author, artifact):
    kind = "manifest" if artifact.manifest else "evidence"
    return artifact.replace(**{kind: getattr(artifact, kind).replace(check_run_id=author.id)})


def measure(refs, *, with_artifacts=True, patterns=True):
    """The first verdict's milliseconds, and the median of the next few."""
    policy, jobs, artifacts, times = nightly_policy(refs, patterns=patterns), [], [], []
    channel = terms(policy).channel
    for python, ref in ((python, ref) for ref in channel.refs for python in channel.python):
        cell, steps = (
            f"py {python} | {ref}",
            {"Set up job": "success", "Run PyTorch tests": "success"},
        )
        own = [job(f"{cell} / Build")]
        own += [job(f"{cell} / Test | {family}", start=20, steps=steps) for family in FAMILIES]
        artifacts += map(_left_by, own, cell_artifacts(python, ref))
        jobs += own
    for _ in range(11 if refs < 10 else 4):
        held_to, read = terms(policy), facts(jobs, artifacts if with_artifacts else None)
        start = time.process_time()
        verdict = judge(held_to, read)
        times.append((time.process_time() - start) * 1000)
        assert (verdict.state, len(verdict.cells) * 13) == ("passed", len(jobs))
        assert verdict.jobs_alone != with_artifacts
        assert all(bool(t.installed) == with_artifacts for c in verdict.cells for t in c.targets)
    return times[0], median(times[1:])


def main(_root):
    gc.set_threshold(20_000)  # As in the server.
    _, bare = measure(4, with_artifacts=False)
    report(f"260 jobs without artifacts: {bare:.1f} ms", "20 ms", bare < 20)
    for patterns, name in ((True, "records"), (False, "records and no name patterns")):
        (first, small), (_, large) = (measure(refs, patterns=patterns) for refs in (4, 40))
        note(f"260 jobs with {name}: {small:.1f} ms (the first time: {first:.1f} ms)")
        figure = f"2,600 jobs with {name}: {large:.1f} ms, {large / small:.1f} times as long"
        report(figure, "linear, taken as 13 times", large / small < 13)


if __name__ == "__main__":
    run(main)
