"""Signed webhook deliveries and their log. Tests can have them dropped, repeated or shuffled."""

from __future__ import annotations

import asyncio
import hmac
import itertools
import json
import random
import uuid
from collections import deque
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import aiohttp

if TYPE_CHECKING:
    from bot.sandbox.github import GitHub

MAX_BYTES = 25 * 1024 * 1024
TIMEOUT_SECONDS = 10


@dataclass
class FakeDelivery:
    """One delivery attempt. `status` is None while it is pending, and 0 if no answer came."""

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

    @property
    def payload(self) -> Any:
        return json.loads(self.body)


class Webhooks:
    """Sends events to the App, a few at a time, and logs every attempt."""

    def __init__(self, github: GitHub) -> None:
        self.log: list[FakeDelivery] = []
        self.connections = asyncio.Semaphore(4)
        self._github = github
        self._turns = itertools.count()
        self._waiting: deque[FakeDelivery] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self.disturb()

    def disturb(
        self, *, drop: float = 0, repeat: float = 0, shuffle: bool = False, seed: int = 0
    ) -> None:
        """Make webhooks unreliable: lose a fraction `drop`, and send a fraction `repeat` twice.

        `shuffle` sends them out of order. A call with no arguments restores normal delivery.
        """
        self._drop, self._repeat, self._shuffle = drop, repeat, shuffle
        self._random = random.Random(seed)

    def open(self) -> None:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.close()

    async def delivered(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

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
            time=self._github.now(),
            installation_id=payload.get("installation", {}).get("id"),
            repository_id=payload.get("repository", {}).get("id"),
        )
        dropped = self._random.random() < self._drop
        self._queue(delivery, dropped=dropped)
        if not dropped and self._random.random() < self._repeat:
            self.redeliver(delivery)

    def redeliver(self, delivery: FakeDelivery) -> None:
        number, now = len(self.log) + 1, self._github.now()
        self._queue(replace(delivery, id=number, time=now, redelivery=True, status=None))

    def _queue(self, delivery: FakeDelivery, *, dropped: bool = False) -> None:
        self.log.append(delivery)
        if dropped or not self._github.webhook_url:
            delivery.status = 0
            return
        self._waiting.append(delivery)
        self._tasks.add(task := asyncio.create_task(self._send_next()))
        task.add_done_callback(self._tasks.discard)

    async def _send_next(self) -> None:
        """Post one waiting webhook once a connection is free: the oldest, or any if shuffling."""
        async with self.connections:
            if self._shuffle:
                self._waiting.rotate(self._random.randrange(len(self._waiting)))
            delivery = self._waiting.popleft()
            delivery.status = await self._post(delivery)

    def headers(self, delivery: FakeDelivery) -> dict[str, str]:
        secret = self._github.webhook_secret.encode()
        return {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": delivery.guid,
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Hook-ID": "1",
            "X-GitHub-Hook-Installation-Target-ID": str(self._github.app_id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature": "sha1=" + hmac.digest(secret, delivery.body, "sha1").hex(),
            "X-Hub-Signature-256": "sha256=" + hmac.digest(secret, delivery.body, "sha256").hex(),
        }

    async def _post(self, delivery: FakeDelivery) -> int:
        """Post a webhook to the App, and return the HTTP status, or 0 if no answer came."""
        if not (urls := self._github.webhook_url):
            return 0
        url = urls if isinstance(urls, str) else urls[next(self._turns) % len(urls)]
        try:
            async with self._session.post(
                url, data=delivery.body, headers=self.headers(delivery), allow_redirects=False
            ) as response:
                await response.read()
                return response.status
        except (aiohttp.ClientError, TimeoutError):
            return 0
