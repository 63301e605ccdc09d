"""Signed job events, sent to a server on loopback as fast as it answers."""

import asyncio
import hmac
import itertools
import json
import multiprocessing
import re
import time
from functools import partial
from uuid import uuid4

from bot.db.database import Database
from tests.benchmarks.nightly import cell_artifacts, nightly_policy, start_nightly
from tests.support.servers import until

CONNECTIONS, BODY_BYTES, STEPS = 32, 10_000, 95
_UNSTARTED = {"runner": None, "steps": []}
_UNENDED = {"conclusion": None, "completed_at": None, "annotations": []}


def job_events(rig, runs):
    """The 780 events of each of some new nightlies, interleaved, and those runs."""
    played = [_played(rig) for _ in range(runs)]
    events = itertools.chain.from_iterable(zip(*(told for _, told in played), strict=True))
    return list(events), [run for run, _ in played]


def repeated_job_events(rig):
    """The requests for four nightlies, over and over."""
    rig.push_policy(rig.localise(nightly_policy()))
    events, _ = job_events(rig, 4)
    for each in events:
        each.happen()
    return itertools.cycle([each.request_tail for each in events])


async def send_once(port, events):
    """Like `send`, from a process of its own, which the sandbox's work does not hold up.

    The sandbox shows a job as far on as its last event, so each is news to the workers.
    """
    forking = multiprocessing.get_context("fork")
    sent, (results, pipe), shown = forking.RawValue("i"), forking.Pipe(duplex=False), 0

    def tails():
        for each in events:
            sent.value += 1
            yield each.request_tail

    sender = forking.Process(target=lambda: pipe.send(asyncio.run(send(port, tails()))))
    sender.start()
    pipe.close()
    is_over = False
    while not is_over:
        await asyncio.sleep(0.005)
        is_over, count = results.poll(), sent.value
        for each in events[shown:count]:
            each.happen()
        shown = count
    try:
        return results.recv()
    finally:
        sender.join()


class _JobEvent:
    def __init__(self, job, state, artifacts):
        self._job, self._state, self._artifacts = job, state, artifacts
        delivery = job.run.repo.github.webhooks.log.pop()
        self.request_tail = _request_tail(delivery.payload, job.run.repo.github.webhook_secret)

    def happen(self):
        vars(self._job).update(self._state)
        self._job.run.artifacts = self._artifacts
        if self._job.status == "queued":
            self._job.run.all_jobs.append(self._job)


def _played(rig):
    """Play a nightly with jobs of 95 steps, and take it back to its start."""
    cells, told = start_nightly(rig), []
    run, jobs, uploads = cells[0].run, [], 0
    for cell in cells:
        cell.stage = partial(_unstaged_manifest, cell)
        cell.play(failing=["gfx900"] if cell.python == "3.10" else [])
        # A job is looked up among all that the run has.
        jobs, run.all_jobs = jobs + run.all_jobs, []
    artifacts = run.artifacts
    rig.github.webhooks.log.clear()
    for job in jobs:
        ended = vars(job) | {"steps": _many_steps(job.steps)}
        started = _UNENDED | {
            "status": "in_progress",
            "runner": job.runner,
            "steps": [(name, None) for name, _ in ended["steps"]],
        }
        for state in (_UNENDED | _UNSTARTED | {"status": "queued"}, started, ended):
            vars(job).update(state)
            uploads += job.conclusion == "success"
            job.announce()
            told.append(_JobEvent(job, state, artifacts[:uploads]))
    run.artifacts = []
    return run, told


def _unstaged_manifest(cell):
    """These runs never ship, so their wheels need not be made."""
    run, made = cell.run, next(cell_artifacts(cell.python, cell.ref)).manifest
    location = f"{cell.terms.channel.staging}{run.repo.full_name}/{run.id}/attempt-1/cell/"
    return made.replace(run_id=run.id, location=location)


def _many_steps(steps):
    """As in PyTorch's jobs, a fifth of them are skipped."""
    more = range(STEPS - len(steps))
    ends = ("skipped", *["success"] * 4)
    return [steps[0], *((f"Prepare part {n} of the runner", ends[n % 5]) for n in more), *steps[1:]]


def _request_tail(payload, secret):
    """GitHub's body has 10 KB beside the steps."""
    known = len(json.dumps(payload)) - len(json.dumps(payload["workflow_job"]["steps"]))
    body = json.dumps(payload | {"padding": "x" * (BODY_BYTES - known - 15)}).encode()
    return (
        f"\r\nX-Hub-Signature-256: sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        "\r\nX-GitHub-Event: workflow_job\r\nContent-Type: application/json"
        f"\r\nContent-Length: {len(body)}\r\n\r\n"
    ).encode() + body


async def send(port, events, *, count=None):
    """Each delivery's latency, and the time that all took. Bare sockets spare the cores."""
    latencies, tails, began = [], itertools.islice(events, count), time.perf_counter()

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for tail in tails:
            start = time.perf_counter()
            head = f"POST /webhook HTTP/1.1\r\nHost: 127.0.0.1\r\nX-GitHub-Delivery: {uuid4()}"
            writer.write(head.encode() + tail)
            answer = await reader.readuntil(b"\r\n\r\n")
            assert answer.startswith(b"HTTP/1.1 202"), answer
            await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", answer)[1]))
            latencies.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return latencies, time.perf_counter() - began


async def worked_off(database_url):
    """Wait until the workers have nothing to do. Returns how long that took."""
    db, began = Database(database_url, time.time), time.perf_counter()

    async def idle():
        return not await db.work.busy()

    try:
        await until(idle, 600, pause=0.1)
        assert await db.work.failing(at_least=1) == []
    finally:
        db.connections.close()
    return time.perf_counter() - began
