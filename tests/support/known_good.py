"""A policy with known-good indexes, and what they hold."""

from bot.errors import Refused
from bot.index.pages import Pages
from bot.known_good.site import Site
from bot.store.urls import open_store
from tests.support.policies import POLICY, adding


def with_known_good(channel="nightly", policy=POLICY, path="{family}"):
    lines = (
        f'known_good = "s3://wheels/good/{path}/"\n'
        f'known_good_url = "https://wheels.example.com/good/{path}/"'
    )
    return adding(f"channels.{channel}", lines, policy)


def site(world, channel="nightly"):
    return Site(world.policy, channel)


def links(world, index, project="torch"):
    return Pages(open_store((world.stores / "good").as_uri())).links(f"{index}/{project}/")


def versions(world, index, project="torch"):
    return [str(link.version) for link in links(world, index, project)]


def projects(world, index):
    return [link.name for link in Pages(site(world).store).links(f"{index}/")]


async def resolved(world, family):
    """What real pip takes from a family's index, or None."""
    wanted = f"torch[device-{world.policy.families[family].devices[0]}]"
    try:
        index = f"{world.index_url}good/{family}/"
        return await world.pip(index, wanted, platform="linux", python="3.12")
    except Refused:
        return None
