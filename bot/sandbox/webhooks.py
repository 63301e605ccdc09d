"""Signed webhook deliveries, their log, and the ways in which they go wrong."""

import asyncio
import hmac
import itertools
import json
import random
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

MAX_BYTES = 25 * 1024 * 1024


@dataclass
class FakeDelivery:
    """One attempt. `status` is None while it is pending, and 0 when no answer came."""

    id: int
    guid: str
    event: str
    action: str | None
    body: bytes
    time: int
    installation_id: int | None
    repository_id: int | None
    redelivery: bool = False
    status: int | None = None
    duration: float = 0.0

    @property
    def payload(self) -> Any:
        return json.loads(self.body)


class Webhooks:
    def __init__(self, now: Callable[[], int], app_id: int) -> None:
        self.urls: list[str] = []
        self.secret = "sandbox-webhook-secret"
        self.concurrency = 4
        self.timeout = 10.0
        self.log: list[FakeDelivery] = []
        self._now = now
        self._app_id = app_id
        self._turns = itertools.count()
        self._waiting: deque[FakeDelivery] = deque()
        self._sending: set[asyncio.Task[None]] = set()
        self._idle = asyncio.Event()
        self._idle.set()
        self.disturb()

    def disturb(
        self, *, drop: float = 0, repeat: float = 0, shuffle: bool = False, seed: int = 0
    ) -> None:
        """Drop and repeat these shares of later events. With no argument, deliver faithfully."""
        self._drop, self._repeat, self._shuffle = drop, repeat, shuffle
        self._random = random.Random(seed)

    def open(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._session = aiohttp.ClientSession()

    async def close(self) -> None:
        self._waiting.clear()
        for task in self._sending:
            task.cancel()
        await asyncio.gather(*self._sending, return_exceptions=True)
        await self._session.close()

    async def delivered(self) -> None:
        while self._waiting or self._sending:
            await self._idle.wait()

    def send(self, event: str, payload: dict[str, Any]) -> None:
        body = json.dumps(payload, separators=(",", ":"), ensure_ascii=False).encode()
        if len(body) > MAX_BYTES:
            return
        delivery = FakeDelivery(
            id=len(self.log) + 1,
            guid=str(uuid.uuid4()),
            event=event,
            action=payload.get("action"),
            body=body,
            time=self._now(),
            installation_id=payload.get("installation", {}).get("id"),
            repository_id=payload.get("repository", {}).get("id"),
        )
        dropped = self._random.random() < self._drop
        self._queue(delivery, dropped=dropped)
        if not dropped and self._random.random() < self._repeat:
            self.redeliver(delivery)

    def redeliver(self, delivery: FakeDelivery) -> None:
        self._queue(
            replace(delivery, id=len(self.log) + 1, time=self._now(), redelivery=True, status=None)
        )

    def _queue(self, delivery: FakeDelivery, *, dropped: bool = False) -> None:
        self.log.append(delivery)
        if dropped or not self.urls:
            delivery.status = 0
            return
        if not self._waiting:
            # Not at once, so that a shuffle can choose among all that a story queues in one go.
            self._loop.call_soon(self._pump)
        self._waiting.append(delivery)
        self._idle.clear()

    def _pump(self) -> None:
        while self._waiting and len(self._sending) < self.concurrency:
            if self._shuffle:
                self._waiting.rotate(self._random.randrange(len(self._waiting)))
            task = asyncio.create_task(self._post(self._waiting.popleft()))
            self._sending.add(task)
            task.add_done_callback(self._sent)
        if not self._sending:
            self._idle.set()

    def _sent(self, task: asyncio.Task[None]) -> None:
        self._sending.discard(task)
        self._pump()

    def headers(self, delivery: FakeDelivery) -> dict[str, str]:
        secret = self.secret.encode()
        return {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": delivery.guid,
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Hook-ID": "1",
            "X-GitHub-Hook-Installation-Target-ID": str(self._app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature": "sha1=" + hmac.digest(secret, delivery.body, "sha1").hex(),
            "X-Hub-Signature-256": "sha256=" + hmac.digest(secret, delivery.body, "sha256").hex(),
        }

    async def _post(self, delivery: FakeDelivery) -> None:
        if not self.urls:
            delivery.status = 0
            return
        started = self._loop.time()
        try:
            async with self._session.post(
                self.urls[next(self._turns) % len(self.urls)],
                data=delivery.body,
                headers=self.headers(delivery),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=self.timeout),
            ) as response:
                await response.read()
                delivery.status = response.status
        except (aiohttp.ClientError, TimeoutError):
            delivery.status = 0
        delivery.duration = self._loop.time() - started
