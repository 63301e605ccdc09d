"""The server's resident memory after 10,000 and after 100,000 events.

python -m tests.benchmarks memory
"""

from handlers.cli.demo.rig import open_rig
from tests.benchmarks.load import repeated_job_events, send, worked_off
from tests.benchmarks.targets import note, report, run
from tests.support.servers import ServerProcess


async def main(root):
    async with open_rig(root, record=False) as rig:
        events, sent, memory = repeated_job_events(rig), 0, []
        with ServerProcess(rig) as server:
            await server.listening()
            note(f"at the start: {server.memory_mb:.0f} MB")
            for total in (10_000, 100_000):
                await send(server.port, events, count=total - sent)
                await worked_off(rig.environ["DATABASE_URL"])
                sent = total
                memory.append(server.memory_mb)
                report(f"after {total} events: {memory[-1]:.0f} MB", "250 MB", memory[-1] < 250)
    growth = memory[1] / memory[0] - 1
    report(f"growth between them: {growth:.0%}", "level, taken as 15%", growth < 0.15)


if __name__ == "__main__":
    run(main)
