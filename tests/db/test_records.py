from typing import get_args

import pytest
from pydantic import ValidationError

from bot.builds.model import TRANSITIONS, Build, BuildState, Dispatch, UnplannedRef
from bot.db.records import IllegalTransition
from bot.pulls.heads import KnownGroup
from bot.releases.model import TRANSITIONS as PROMOTION_TRANSITIONS
from bot.releases.model import Promotion, PromotionState
from bot.sandbox.clock import Clock
from bot.settings import Settings
from bot.work.context import open_database
from bot.work.keys import SweepKey
from bot.work.queue import Wake
from tests.support.recorded import builds_of, cell

[BUILD] = builds_of(cell())
PROMOTION = Promotion(
    id="1-a",
    repository="acme/wheels",
    channel="fanout",
    build_id=BUILD.id,
    run_id=1,
    store="s3://wheels/",
    cells=(),
    state="queued",
    created_at=BUILD.created_at,
)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def db(database_url, clock):
    async with open_database(Settings({"DATABASE_URL": database_url}), clock) as db:
        yield db


@pytest.mark.parametrize(
    "fields",
    [{"state": "finshed"}, {"run_id": "one"}, {"dispatch": Dispatch().replace(sent_at="soon")}],
)
async def test_an_invalid_update_stores_nothing_and_wakes_nobody(db, fields):
    await db.builds.add(BUILD)

    with pytest.raises(ValidationError):
        await db.builds.set(BUILD.id, Wake(SweepKey()), **fields)

    assert (await db.builds.find(), await db.work.busy()) == ([BUILD], [])


@pytest.mark.parametrize(
    ("record", "before", "after"),
    [
        (BUILD, "finished", "queued"),
        (BUILD, "lost", "queued"),
        (BUILD, "dropped", "running"),
        (PROMOTION, "released", "queued"),
        (PROMOTION, "released", "withdrawn"),
        (PROMOTION, "refused", "held"),
    ],
)
async def test_a_state_changes_only_as_its_table_allows(db, record, before, after):
    records = db.records(type(record))
    [stored] = await records.add(record.replace(state=before))

    with pytest.raises(IllegalTransition, match=f"{before} to {after}"):
        await records.set(record.id, state=after)
    with pytest.raises(IllegalTransition):
        await records.change(record.id, lambda _: record.replace(state=after))

    assert await records.find() == [stored]


@pytest.mark.parametrize(
    ("table", "states"), [(TRANSITIONS, BuildState), (PROMOTION_TRANSITIONS, PromotionState)]
)
def test_transition_tables_list_every_state_and_reach_it_from_queued(table, states):
    reached = {"queued"}
    for _ in table:
        reached |= {after for before in reached for after in table[before]}

    assert set(table) == reached == set(get_args(states))


async def test_a_change_and_its_wake_ups_commit_together_or_not_at_all(db):
    await db.builds.add(BUILD)

    def change(tx, *, dies):
        db.builds.change_in(tx, BUILD.id, lambda now: now.replace(state="running"))
        db.promotions.add_in(tx, PROMOTION)
        # A message that cannot be stored fails the very last statement.
        tx.wake(Wake(SweepKey(), {"text": b"bytes" if dies else "text"}))

    async def stored():
        build = await db.builds.get(BUILD.id)
        return build.state, await db.promotions.count(), await db.work.busy()

    with pytest.raises(TypeError):
        await db.work.commit(lambda tx: change(tx, dies=True))
    assert await stored() == ("finished", 0, [])

    await db.work.commit(lambda tx: change(tx, dies=False))
    assert await stored() == ("running", 1, ["sweep:"])


async def test_each_kind_of_run_record_is_read_back_as_its_own_type(db):
    fields = BUILD.model_dump(exclude={"kind"}) | {"id": "other", "run_id": None}
    await db.runs.add(BUILD, UnplannedRef(**fields))

    assert [type(record) for record in await db.runs.find()] == [Build, UnplannedRef]
    assert await db.builds.find() == [BUILD]


async def test_a_row_expires_some_days_after_its_last_write(db, clock):
    groups = db.records(KnownGroup)
    old, renewed = (KnownGroup(repository="a/b", branch=name, sha="1") for name in "xy")
    await groups.add(old, renewed)
    clock.advance(6 * 86400)
    await groups.put(renewed := renewed.replace(sha="2"))
    clock.advance(2 * 86400)

    await db.prune()

    assert await groups.find() == [renewed]
