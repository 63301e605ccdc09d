"""A year of nightlies in a release store and in the database, copied from one real promotion."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from urllib.parse import quote

from bot.index import catalog
from bot.index.ledger import DRAFTS, receipt_key
from bot.index.pages import Pages
from bot.releases.model import Promotion
from bot.sandbox.pipeline import Pipeline
from bot.store.base import in_parallel
from bot.store.directory import DirectoryStore
from bot.store.urls import open_store
from bot.wheels.metadata import parse_name, project_of
from bot.wheels.pages import render_anchor, render_anchors
from tests.benchmarks.load import worked_off
from tests.support.policies import POLICY, changed
from tests.support.servers import until

YEAR, FILES = 3650, 32


def policy_with(channels):
    """Each channel builds one cell of 32 files for a ref of its own, into a store of its own."""
    devices = str([f"gfx{2000 + number}" for number in range(FILES - 5)])
    return changed('["gfx942"]', devices, POLICY.partition("[channels.nightly]")[0]) + "".join(
        f"""
[sources.{name}]
repository = "acme/pytorch"
refs = ["{name}/{{version}}"]

[channels.{name}]
on = ["ref"]
workflows = ["linux"]
python = ["3.12"]
sources = ["{name}"]
staging = "s3://wheels/staging/"
release = "s3://wheels/{name}/"
"""
        for name in channels
    )


async def almost_passed(rig, channel, requires=()):
    """A new run of a channel with one test still running, once the server has caught up."""
    count = len(rig.repo.runs)
    ref = f"{channel}/2.{100 + count}"
    rig.github.repositories["acme/pytorch"].push(ref)
    [run] = await until(lambda: rig.repo.runs[count:])
    terms, families = rig.terms(channel, "linux"), run.inputs["families"].split(";")
    version = f"2.14.0+gpu1.0a{20260000 + count}"
    cell = Pipeline(run, terms, rig.clock, "3.12", ref, families, version, requires)
    cell.play(only=["gfx94X"])
    cell.job("gfx1151").start()
    assert len(cell.manifest.files) == FILES
    await caught_up(rig)
    return cell


async def passed(rig, *cells):
    for cell in cells:
        cell.test("gfx1151")
        cell.run.finish()
    await caught_up(rig)


async def caught_up(rig):
    await rig.github.delivered()
    await worked_off(rig.environ["DATABASE_URL"])


def older_versions(count):
    """Ten a night. A tenth have the public version of the new builds."""
    return [f"2.{10 + n % 10}.0+gpu1.0a{20250000 + n // 10}" for n in range(count)]


def lengthen_page(store, folder, count):
    """Put older links, like a page's last, before it. Returns their files' names."""
    pages = Pages(store)
    last = pages.links(folder)[-1]
    anchor, own = render_anchor(last), str(last.version)
    versions = older_versions(count)
    older = [anchor.replace(quote(own), quote(each)).replace(own, each) for each in versions]
    data = render_anchors(project_of(last.name), map(str.encode, [*older, anchor]))
    for key in pages.store.page_keys(folder):
        store.put(key, data)
    return [last.name.replace(own, each) for each in versions]


def age(rig, channel):
    """Give a channel with one release a year of them: links, records and rows, but no wheels."""
    with closing(sqlite3.connect(rig.root / "wheelgate.sqlite", timeout=60)) as db, db:
        db.row_factory = sqlite3.Row
        [row] = map(dict, db.execute("select * from app_promotion where channel = ?", [channel]))
        first = Promotion.parse(row["body"])
        store, files = open_store(first.store), first.receipt.files
        for file in files:
            lengthen_page(store, f"{project_of(file.name)}/", YEAR - 1)

        own, moment = str(parse_name(files[0].name).version), first.released_at
        receipt = store.read(receipt_key(first.id)).data.decode()
        entry = store.read(f"{catalog.ENTRIES}{own}.json").data.decode()
        records, rows = {}, []
        for number, version in enumerate(older_versions(YEAR - 1)):
            name, at = f"{number}-{channel}", moment - timedelta(hours=(YEAR - number) * 2.4)
            changes = {own: version, first.id: name, f"{moment:%FT%T}": f"{at:%FT%T}"}
            older = _with(changes, receipt).encode()
            records[receipt_key(name)] = records[receipt_key(name, DRAFTS)] = older
            records[f"{catalog.ENTRIES}{version}.json"] = _with(changes, entry).encode()
            times = dict.fromkeys(["created_at", "released_at"], at.timestamp())
            body = _with(changes | {first.build_id: name}, row["body"])
            rows.append([*(row | times | {"id": name, "build_id": name, "body": body}).values()])
        db.executemany(f"insert into app_promotion values ({', '.join('?' * len(row))})", rows)
    if isinstance(store, DirectoryStore):  # Its own writes wait for the disk.
        for key, data in records.items():
            (store.root / key).write_bytes(data)
    else:
        in_parallel(lambda key: store.put(key, records[key]), records)


def _with(changes, text):
    for old, new in changes.items():
        text = text.replace(old, new)
    return text
