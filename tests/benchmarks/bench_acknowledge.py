"""Durable acknowledgements per second, with the workers running, against storing nothing.

python -m tests.benchmarks acknowledge
"""

from collections import defaultdict
from contextlib import ExitStack
from statistics import median, quantiles

from handlers.cli.demo.rig import open_rig
from tests.benchmarks.load import job_events, send, worked_off
from tests.benchmarks.targets import note, report, run
from tests.support.postgres import running_postgres
from tests.support.servers import ServerProcess

ROUNDS, SECONDS = 5, 3
TARGETS = {"SQLite": 0.5, "PostgreSQL": 0.35}


async def main(root):
    rates, latencies, cpu = defaultdict(list), defaultdict(list), defaultdict(float)
    lag = defaultdict(float)
    with running_postgres() as postgres, ExitStack() as stack:
        async with open_rig(root, record=False) as rig:
            events = job_events(rig)
            urls = {"SQLite": rig.environ["DATABASE_URL"], "PostgreSQL": postgres.new_database()}
            servers = {"bare": ServerProcess(rig, command=["-m", "tests.benchmarks.bare_server"])}
            servers |= {name: ServerProcess(rig, DATABASE_URL=url) for name, url in urls.items()}
            for name, server in servers.items():
                await stack.enter_context(server).listening()
                await send(server.port, events, count=500)
                if name in urls:
                    await worked_off(urls[name])
            for _ in range(ROUNDS):
                for name, server in servers.items():
                    before = server.cpu_seconds
                    each, took = await send(server.port, events, seconds=SECONDS)
                    if name in urls:
                        lag[name] = max(lag[name], await worked_off(urls[name]))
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
