"""Durable acknowledgements per second in a burst, against storing nothing.

The jobs have 95 steps, and no event repeats. Workers give way to a flood, so most of the judging
follows a round: the CPU for each delivery includes it, and the rate does not.

python -m tests.benchmarks acknowledge
"""

import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from statistics import median, quantiles

from bot.db.database import Database
from handlers.cli.demo.rig import open_rig
from tests.benchmarks.load import job_events, send_once, worked_off
from tests.benchmarks.nightly import nightly_policy
from tests.benchmarks.targets import note, report, run
from tests.support.postgres import running_postgres
from tests.support.servers import ServerProcess

ROUNDS, RUNS = 3, 6
TARGETS = {"SQLite": 0.5, "PostgreSQL": 0.35}


async def flood(rig, server, database, runs):
    """Send new runs' events. Returns the latencies, their time, and the workers' lag after it."""
    events, started = job_events(rig, runs)
    each, took = await send_once(server.port, events)
    lag = await worked_off(database)
    db = Database(database, time.time)
    with closing(db.connections):
        for build in [await db.builds.first(run_id=each.id) for each in started]:
            states = Counter(cell.state for cell in build.verdict.cells)
            assert (states["blocked"], states.total()) == (4, 20), states
    for ended in started:
        rig.repo.runs.remove(ended)
    return each, took, lag


async def main(root):
    rates, latencies, cpu = defaultdict(list), defaultdict(list), defaultdict(float)
    lag = defaultdict(float)
    with running_postgres() as postgres, ExitStack() as stack:
        async with open_rig(root, record=False) as rig:
            rig.push_policy(rig.localise(nightly_policy()))
            urls = {"SQLite": rig.environ["DATABASE_URL"], "PostgreSQL": postgres.new_database()}
            servers = {"bare": ServerProcess(rig, command=["-m", "tests.benchmarks.bare_server"])}
            servers |= {name: ServerProcess(rig, DATABASE_URL=url) for name, url in urls.items()}
            # The bare handler keeps nothing, so it cannot tell that its events repeat.
            repeated = job_events(rig, 1)[0] * RUNS
            rig.repo.runs.clear()
            for name, server in servers.items():
                await stack.enter_context(server).listening()
                if name in urls:
                    await flood(rig, server, urls[name], 1)
                else:
                    await send_once(server.port, repeated[:780])
            for _ in range(ROUNDS):
                for name, server in servers.items():
                    before = server.cpu_seconds
                    if name in urls:
                        each, took, late = await flood(rig, server, urls[name], RUNS)
                        lag[name] = max(lag[name], late)
                    else:
                        each, took = await send_once(server.port, repeated)
                    rates[name].append(len(each) / took)
                    latencies[name] += each
                    cpu[name] += server.cpu_seconds - before
    for name in servers:
        rate, p99 = median(rates[name]), quantiles(latencies[name], n=100)[98] * 1000
        cost = cpu[name] / len(latencies[name]) * 1000
        figure = f"{name}: {rate:.0f}/s, p99 {p99:.0f} ms, {cost:.2f} ms of CPU each"
        if name in TARGETS:
            ratio, target = rate / median(rates["bare"]), TARGETS[name]
            report(
                f"{figure}, {ratio:.2f} of bare", f"{target}, 150 ms", ratio >= target and p99 < 150
            )
            note(f"its workers caught up at most {lag[name]:.1f} s after a round")
        else:
            note(figure)


if __name__ == "__main__":
    run(main)
