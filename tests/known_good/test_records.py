"""The stored records: their size, and those of an earlier release."""

import json
import sys
import tracemalloc
from pathlib import Path

from bot.gate.terms import Terms
from bot.known_good import indexes, listing
from bot.known_good.model import IndexRecord
from bot.known_good.selection import without_other_families
from bot.releases.install import of_index
from tests.support.known_good_history import history, one_build, record_bytes, site_with

RELEASED = Path(__file__).parents[1] / "released/2de6d4b/store.json"


def test_a_familys_record_does_not_grow_with_the_other_families(tmp_path):
    few, many = (record_bytes(tmp_path / f"{count:02}", count) for count in (2, 20))

    assert many == 10 * few


def test_what_is_dropped_from_a_record_changes_no_install_command(tmp_path):
    site = site_with(tmp_path, 3)
    terms = Terms(site.policy, site.channel, site.policy.workflows["linux"])
    whole = one_build(site, tmp_path / "dist")[1]
    narrow = without_other_families(whole, site.devices)

    before, after = (
        of_index(e.url, {f.name: f for f in e.files}, e.cell, terms, e.family)
        for e in (whole, narrow)
    )

    assert narrow != whole
    assert before == after
    assert "amd-torch-device-gfx2001 @ " in after[0].pip


def test_the_records_of_2de6d4b_open_whole():
    stored = json.loads(RELEASED.read_text())
    texts = [each["text"] for key, each in stored.items() if key.endswith(indexes.RECORD)]

    assert len(texts) == 2
    for text in texts:
        record = IndexRecord.model_validate_json(text)
        again = record.model_dump(mode="json")
        for file in (file for entry in again["entries"] for file in entry["files"]):
            assert {file.pop(x) for x in ("location", "dependencies", "gpu_code")} == {None}
        for entry in again["entries"]:
            assert entry.pop("known_failures") == []
        assert again == json.loads(text)


def test_listing_a_build_takes_the_same_work_however_many_there_are(tmp_path):
    def work(builds):
        """The calls, and the bytes that were allocated between them, which shows any copying."""
        site, total = site_with(tmp_path / str(builds), 1), [0, 0]
        entries = history(*one_build(site, tmp_path / f"dist-{builds}"), builds)

        def count(*_):
            now, peak = tracemalloc.get_traced_memory()
            total[0] += 1
            total[1] += peak - last[0]
            last[0] = now
            tracemalloc.reset_peak()

        last = [0]
        tracemalloc.start()
        sys.setprofile(count)
        try:
            listing.listed(entries)
        finally:
            sys.setprofile(None)
            tracemalloc.stop()
        return total

    few, many = work(104), work(1040)

    assert many[0] < 12 * few[0]
    assert many[1] < 15 * few[1]
