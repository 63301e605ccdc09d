import random
import shutil
from dataclasses import replace

import pytest

from bot.errors import BadInput
from bot.index.audit import audit
from bot.index.ledger import read_yanks
from bot.index.publish import Yanked
from bot.index.records import receipts
from bot.index.yanks import set_yanked
from bot.sandbox.wheels import make_wheel
from tests.support.releases import CONTENTS, NEW, NOW, OLD, TAG, find_receipts
from tests.support.writes import watched

HOST = f"torch-{NEW}-{TAG}.whl"
REASON = 'Wrong <results> on "gfx1100"'


def yank(site, receipt, yanked=True, **options):
    return watched(set_yanked)(
        site.destination, receipt.id, yanked, actor="octocat", reason=REASON, at=NOW, **options
    )


def with_shared_triton(site, version):
    dist = site.build(version)
    make_wheel(dist, "triton", "3.3.1")
    return site.stage(dist)


def marks(site, project):
    return [link.yanked for link in site.links(project)]


def codes(findings):
    return sorted({finding.code for finding in findings})


def test_a_yank_sends_pip_to_the_older_build_and_an_unyank_brings_it_back(site):
    site.promote(site.staged(OLD))
    receipt, keys = site.promote(site.staged(NEW)), []

    yank(site, receipt, after_write=keys.append)
    assert keys[:2] == ["_wheelgate/yanks.json", "torch/index.html"]
    assert marks(site, "torch") == [None, REASON]
    assert set(site.pip("torch[device-gfx1100]").values()) == {OLD}

    yank(site, receipt)
    yank(site, receipt, False)
    assert set(site.pip("torch[device-gfx1100]").values()) == {NEW}
    history = read_yanks(site.release).of(receipt.id)
    assert [(each.yanked, each.actor) for each in history] == [
        (True, "octocat"),
        (False, "octocat"),
    ]


def test_an_interrupted_yank_shows_in_the_audit_and_can_be_repeated(local):
    receipt = local.promote(local.staged())
    with pytest.raises(ZeroDivisionError):
        yank(local, receipt, after_write=lambda key: 1 / 0)
    assert codes(audit(local.destination)) == ["wrong_yank"]
    yank(local, receipt)
    assert audit(local.destination) == []


def test_a_shared_file_is_yanked_only_with_the_last_promotion_that_holds_it(local):
    first, second = (local.promote(with_shared_triton(local, v)) for v in (OLD, NEW))
    yank(local, first)
    assert marks(local, "triton") == [None]
    yank(local, second)
    assert marks(local, "triton") == [REASON]
    yank(local, first, False)
    assert (marks(local, "triton"), marks(local, "torch")) == ([None], [None, REASON])


def test_promoting_the_same_files_again_lifts_no_yank_even_if_the_page_is_lost(site):
    manifest = site.staged()
    yank(site, site.promote(manifest))
    site.release.delete(["torch/index.html", *["torch/"] * site.release.serves_folders])

    again = site.promote(manifest)

    assert marks(site, "torch") == marks(site, "amd-torch-device-gfx1100") == [REASON]
    assert "is yanked and stays so" in again.warnings[0]
    assert audit(site.destination) == []


def test_a_kept_file_of_another_pipeline_is_not_yanked(local):
    theirs = make_wheel(local.scratch / "theirs", "triton", "3.3.1", salt="theirs")
    local.release.put(theirs.name, theirs.read_bytes())
    local.release.put("triton/index.html", f'<a href="../{theirs.name}">x</a>'.encode())
    contents = replace(CONTENTS, keep_released=["triton"])
    yank(local, local.promote(with_shared_triton(local, NEW), contents=contents))
    assert (marks(local, "triton"), marks(local, "torch")) == ([None], [REASON])


def test_a_promotion_with_a_damaged_file_can_still_be_yanked(local):
    receipt = local.promote(local.staged())
    local.release.put(HOST, b"damaged")
    yank(local, receipt)
    assert marks(local, "torch") == [REASON]


@pytest.mark.parametrize("receipt_id", ["4711-00000000", "../yanks", ""])
def test_an_unknown_receipt_is_bad_input(local, receipt_id):
    with pytest.raises(BadInput, match="receipt"):
        set_yanked(local.destination, receipt_id, True, actor="octocat", reason="x", at=NOW)


def test_a_wheel_leads_to_its_receipt_by_name_path_or_url(site):
    site.promote(site.staged(OLD))
    receipt = site.promote(site.staged(NEW))
    for name in (HOST, f"C:\\dist\\{HOST}", f"http://127.0.0.1/{site.links('torch')[1].href}"):
        assert find_receipts(site.destination, name) == [receipt]
    with pytest.raises(BadInput, match="is not a wheel's file name"):
        find_receipts(site.destination, "torch")


@pytest.mark.parametrize("seed", range(3))
def test_after_any_history_the_pages_can_be_rebuilt_from_the_store_alone(local, seed):
    chance = random.Random(seed)
    local.promote(with_shared_triton(local, "2.0.0"))
    for _ in range(10):
        if chance.random() < 0.4:
            local.promote(with_shared_triton(local, f"2.{chance.randrange(4)}.0"))
        else:
            yank(local, chance.choice(receipts(local.destination)), chance.random() < 0.6)
    projects = ["torch", "triton", "amd-torch-device-gfx110x"]
    before = [set(local.links(project)) for project in projects]
    local.release.delete([k for k in local.release.walk("") if k.endswith((".html", ".metadata"))])

    assert codes(audit(local.destination, rebuild=True)) == ["bad_sidecar", "missing_link"]
    assert [set(local.links(project)) for project in projects] == before
    assert audit(local.destination, deep=True) == []


def test_an_audit_names_each_fault_and_repairs_only_what_it_can(site):
    foreign = site.add_foreign("torch", "1.0")
    files = site.promote(site.staged()).cells[0].files
    page = site.release.read("torch/index.html").data
    site.release.put("torch/index.html", page.replace(files[2].sha256.encode(), b"0" * 64))
    site.release.delete([files[0].name, f"torch/{foreign.name}"])
    site.release.put(files[1].name, bytes(files[1].size))
    site.release.put("_wheelgate/receipts/1-bad.json", b"{")
    lasting = ["bad_receipt", "changed_file", "dead_link", "missing_file"]
    before = site.release.walk("")

    assert codes(audit(site.destination)) == [*lasting, "wrong_link"]
    assert site.release.walk("") == before
    assert codes(f for f in audit(site.destination, rebuild=True) if f.repaired) == ["wrong_link"]
    assert codes(audit(site.destination)) == lasting
    assert site.links("torch")[0].name == foreign.name


def test_only_a_deep_audit_detects_a_forged_hash_in_s3_object_metadata(s3, minio, bucket):
    host = s3.promote(s3.staged(salt="a")).cells[0].files[-1]
    other = (s3.build(salt="b") / HOST).read_bytes()
    note = {"sha256": host.sha256}
    minio.client.put_object(Bucket=bucket.name, Key=f"whl/{HOST}", Body=other, Metadata=note)
    assert audit(s3.destination) == []
    assert codes(audit(s3.destination, deep=True)) == ["changed_file"]


def test_a_store_that_was_moved_can_still_be_audited_and_yanked(local):
    receipt = local.promote(local.staged())
    shutil.move(local.release.root, local.scratch / "moved")
    local.destination = replace(local.destination, store=(local.scratch / "moved").as_uri())
    yank(local, receipt)
    assert marks(local, "torch") == [REASON]
    assert audit(local.destination) == []


def test_a_promotion_that_stopped_among_its_pages_shows_in_the_audit_and_can_be_yanked(site):
    def stop_after_the_host(key):
        if key == "torch/index.html":
            raise InterruptedError

    site.promote(site.staged(OLD))
    with pytest.raises(InterruptedError):
        site.publish(site.prepare(site.staged(NEW)), "1-a", after_write=stop_after_the_host)
    assert codes(audit(site.destination)) == ["unfinished"]

    set_yanked(site.destination, "1-a", True, actor="octocat", reason=REASON, at=NOW)

    assert marks(site, "torch") == [None, REASON]
    assert audit(site.destination) == []


@pytest.mark.parametrize("moment", ["/drafts/", ".whl", "amd-torch-device-gfx1100/", "torch/"])
def test_a_yank_amid_the_writes_stops_the_promotion_before_its_receipt(local, moment):
    def yank_once(key):
        if moment in key and not read_yanks(local.release).records:
            set_yanked(local.destination, "1-a", True, actor="octocat", reason=REASON, at=NOW)

    with pytest.raises(Yanked):
        local.publish(local.prepare(local.staged()), "1-a", after_write=yank_once, serially=True)

    assert (receipts(local.destination), None in marks(local, "torch")) == ([], False)


def test_keep_released_does_not_keep_a_file_from_an_unfinished_promotion(s3):
    s3.promote(s3.staged(salt="failed"))
    s3.release.delete([key for key in s3.release.walk("") if not key.endswith(".whl")])

    plan = s3.prepare(s3.staged(salt="rebuilt"), contents=replace(CONTENTS, keep_released=["*"]))

    assert "never finished" in plan.problems[0].message
