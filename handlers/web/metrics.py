"""GET /metrics, in Prometheus's text format."""

import asyncio

import prometheus_client
from aiohttp import web

from bot.builds.model import IN_FLIGHT
from bot.errors import Unavailable
from bot.releases.model import OPEN
from bot.work.context import Context
from handlers.web.health import PATIENCE_SECONDS
from handlers.web.state import CONTEXT

routes = web.RouteTableDef()


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    try:
        shared = await asyncio.wait_for(_shared(request.app[CONTEXT]), PATIENCE_SECONDS)
    except (Unavailable, TimeoutError):
        shared = {}
    gauges = {"database_up": ("Whether the database answered.", bool(shared))} | shared
    registry = prometheus_client.CollectorRegistry()
    for name, (meaning, value) in gauges.items():
        prometheus_client.Gauge(f"wheelgate_{name}", meaning, registry=registry).set(value)
    return web.Response(
        body=prometheus_client.generate_latest() + prometheus_client.generate_latest(registry),
        headers={"Content-Type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4},
    )


async def _shared(context: Context) -> dict[str, tuple[str, float]]:
    """Read the gauges that come from the database, and so are the same on every replica."""
    db = context.db
    alive = await db.replicas.alive(context.settings.lease_seconds)
    stuck = await db.work.stuck()
    running = [work.running_seconds or 0 for work in stuck]
    return {
        "replicas": ("Servers that are alive.", len(alive)),
        "work_busy": ("Work that is queued, running or due.", len(await db.work.busy())),
        "work_failing": ("Work whose last turn failed.", len(await db.work.failing(1))),
        "work_parked": ("Work that keeps failing.", len(await db.work.failing())),
        "work_stuck": ("Work that failed or has run over a minute.", len(stuck)),
        "work_running_seconds": ("The longest turn of stuck work.", max(running, default=0)),
        "work_wait_seconds": ("The longest wait in the queue.", await db.work.longest_wait()),
        "builds_in_flight": ("Runs that have not ended.", await db.runs.count(state=IN_FLIGHT)),
        "promotions_open": ("Promotions yet to ship.", await db.promotions.count(state=OPEN)),
    }
