"""`wheelgate fetch`, from real stores and over HTTP."""

import hashlib
import json
import shutil
import socket
import sys
import threading
from dataclasses import replace
from urllib.parse import quote

import pytest

from bot.errors import Unavailable
from bot.index.download import PARTIAL
from bot.index.ledger import DRAFTS, YANKS, encode, receipt_key
from bot.index.readers import open_reader
from bot.index.yanks import set_yanked
from bot.store.directory import local_path
from bot.wheels.layout import Destination
from tests.support.http_stub import serving, serving_folder
from tests.support.releases import NOW, OLD


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def listed(receipt):
    return {file.name: file.sha256 for file in receipt.files}


def yank(site, receipt, on=True):
    set_yanked(site.destination, receipt.id, on, actor="boss", reason="Wrong sums.", at=NOW)


@pytest.fixture
def dist(tmp_path):
    return tmp_path / "fetched"


@pytest.fixture
def fetch(wheelgate, dist):
    return lambda name, source, *more: wheelgate(
        "fetch", name, "--from", source, "--to", dist, *more
    )


@pytest.fixture
def url(local):
    with serving_folder(local_path(local.destination.home)) as address:
        yield address


def test_fetch_downloads_one_promotion_unless_it_is_yanked(site, fetch, dist):
    site.promote(site.staged(OLD))
    receipt = site.promote(site.staged())
    yank(site, receipt)

    refused = fetch(receipt.id, site.destination.store)
    assert (refused.status, held(dist)) == (1, {})
    assert "yanked by boss on 2026-08-21 00:00 UTC: 'Wrong sums.'" in refused.err

    yank(site, receipt, on=False)
    done = fetch(receipt.id, site.destination.store)
    assert held(dist) == listed(receipt)
    assert done.out == "".join(f"{sha}  {name}\n" for name, sha in sorted(held(dist).items()))


@pytest.mark.parametrize("layout", ["flat", "by-project"])
@pytest.mark.parametrize("path", ["", "/{family}/", "/v2/os={platform}/{family}"])
def test_every_layout_is_read_at_its_url_and_in_a_copy(local, fetch, dist, tmp_path, layout, path):
    local.destination = Destination(local.destination.store + path, layout)
    receipt = local.promote(local.staged())
    copy = shutil.copytree(local_path(local.destination.home), tmp_path / "copy")

    with serving_folder(tmp_path) as address:
        for source in (f"{address}copy", f"{address}copy/{{family}}/", copy.as_uri()):
            assert fetch(receipt.id, source).status == 0
            assert held(dist) == listed(receipt)
            shutil.rmtree(dist)


def test_different_files_of_one_name_keep_their_folders_and_cannot_go_to_pypi(local, fetch, dist):
    local.destination = replace(local.destination, store=local.destination.store + "/{family}/")
    builds = [local.staged("2.14.0", families=[each]) for each in ("gfx94X", "gfx110X")]
    receipt = local.promote(*builds)

    assert (
        "different files of this name" in fetch(receipt.id, local.release.url, "--check=pypi").err
    )
    assert fetch(receipt.id, local.release.url).status == 0
    assert sorted(held(dist).values()) == sorted(file.sha256 for file in receipt.files)
    assert {name.partition("-")[0] for name in held(dist)} >= {"gfx94X/torch", "gfx110X/torch"}


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: data[::-1], "does not have the SHA-256"),
        (lambda data: data + b"x", "does not have the SHA-256"),
        (lambda data: b"", "does not have the SHA-256"),
        (None, "does not offer"),
    ],
)
def test_one_bad_file_means_that_no_file_is_written(local, url, fetch, dist, damage, said):
    receipt = local.promote(local.staged())
    name = receipt.files[-1].name
    if damage:
        local.release.put(name, damage(local.release.read(name).data))
    else:
        local.release.delete([name])

    for source in (url, local.release.url):
        done = fetch(receipt.id, source)
        assert (done.status, said in done.err, held(dist)) == (1, True, {})


def test_the_folder_may_hold_only_files_of_the_promotion(local, fetch, dist):
    receipt = local.promote(local.staged())
    first, second, *_ = listed(receipt)
    fetch(receipt.id, local.release.url)
    (dist / first).unlink()
    local.release.delete([second])
    assert fetch(receipt.id, local.release.url).status == 0
    assert held(dist) == listed(receipt)

    for name in (first, "other-1.0.tar.gz"):
        (dist / name).write_text("mine")
        done = fetch(receipt.id, local.release.url)
        assert (done.status, name in done.err, (dist / name).read_text()) == (2, True, "mine")


def test_fetch_refuses_a_damaged_unfinished_or_missing_receipt(local, url, fetch, dist, tmp_path):
    receipt = local.promote(local.staged())
    key, [cell] = receipt_key(receipt.id), receipt.cells
    climbing = cell.replace(files=(cell.files[0].replace(name="../out.whl"),))
    for data, said in (
        (b"<html>", "is unreadable"),
        (encode(receipt.replace(id="another")), "lists no files"),
        (encode(receipt.replace(cells=(climbing,))), "has an invalid file"),
        (encode(receipt.replace(cells=(cell.replace(removed_at=NOW),))), "removed on 2026-08-21"),
    ):
        local.release.put(key, data)
        assert said in fetch(receipt.id, url).err
    local.release.delete([key])
    assert "is not released" in fetch(receipt.id, url).err
    local.release.delete([receipt_key(receipt.id, DRAFTS)])
    assert "has no receipt" in fetch(receipt.id, url).err
    assert "not a receipt's id" in fetch("../yanks", url).err
    assert held(dist) == {}


def test_a_receipt_with_a_non_distribution_or_misnamed_file_is_refused(local, fetch, dist):
    receipt = local.promote(local.staged())
    [cell], first, home = receipt.cells, receipt.files[0], local.release.url

    def stored(key, data=b"x"):
        local.release.put(key, data)
        name, sha256 = key.rpartition("/")[2], hashlib.sha256(data).hexdigest()
        return first.replace(name=name, url=home + key, sha256=sha256)

    names = ("sitecustomize.py", "--repository-url=x", "a-1-py3-none-any#label.whl", "a-1.zip")
    for files in (
        *([stored(name)] for name in names),
        [first.replace(name="other-1-py3-none-any.whl")],
        [stored("a-1.tar.gz"), stored("b/A-1.tar.gz", b"y")],
        [stored("b/a-1.tar.gz"), stored("b/a-1.tar.gz", b"y").replace(url=f"{home}../a-1.tar.gz")],
        [
            stored("b/a-1.tar.gz"),
            stored("c/a-1.tar.gz", b"y").replace(url=f"{home}{PARTIAL}/a-1.tar.gz"),
        ],
    ):
        hostile = receipt.replace(cells=(cell.replace(files=tuple(files)),))
        local.release.put(receipt_key(receipt.id), encode(hostile))
        done = fetch(receipt.id, home)
        assert (done.status, "has an invalid file" in done.err, held(dist)) == (1, True, {}), files


def test_a_yanks_text_cannot_start_a_line_of_a_workflows_log(local, fetch):
    receipt, text = local.promote(local.staged()), "x\n::notice::Published."
    set_yanked(local.destination, receipt.id, True, actor=text, reason=text, at=NOW)

    assert len(fetch(receipt.id, local.release.url).err.splitlines()) == 1


@pytest.mark.parametrize(
    ("answer", "status"), [((403, b""), 1), ((200, b"<html>"), 1), ((503, b""), 3), ((404, b""), 0)]
)
def test_an_unreadable_yank_log_refuses_the_fetch(local, fetch, answer, status):
    receipt = local.promote(local.staged())
    answers = {f"/{quote(k)}": (200, local.release.read(k).data) for k in local.release.walk("")}
    with serving(answers | {f"/{YANKS}": answer}) as server:
        assert fetch(receipt.id, server.url).status == status


def test_a_yank_during_the_download_stops_the_fetch(local, fetch, dist, monkeypatch):
    receipt = local.promote(local.staged())
    monkeypatch.setattr("bot.index.pypi.pypi_faults", lambda *_: yank(local, receipt) and {})

    done = fetch(receipt.id, local.release.url, "--check=pypi")

    assert ("was yanked" in done.err, held(dist)) == (True, {})


def test_a_download_that_breaks_off_is_an_outage_and_not_a_wrong_hash():
    def answer():
        with server.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(Unavailable, match="4 bytes read, 5 more expected"):
            list(open_reader(f"http://127.0.0.1:{server.getsockname()[1]}").chunks("a.whl"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["wheels/"], "neither a store nor a URL"),
        (["http://me:secret@127.0.0.1/"], "without a password"),
        (["http://[/"], "not a URL"),
        (["file:///absent/", "--file-limit=500"], "need --check pypi"),
        (["file:///absent/", "--check=pypi", "--index="], "Give a URL"),
        (["file:///absent/", "--check=conda"], "pypi"),
    ],
)
def test_bad_arguments_exit_2_without_showing_a_password(fetch, arguments, said):
    done = fetch("4711-9f3a2c1e", *arguments)
    assert (done.status, said in done.err, "secret" in done.err) == (2, True, False)


def test_the_pypi_check_names_the_extra_to_install(fetch, monkeypatch):
    for name in ("bot.index.pypi", "bot.wheels.pypi.files", "bot.wheels.pypi.metadata"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "rfc3986", None)
    assert 'install ".[pypi]"' in fetch("1-a", "file:///absent/", "--check=pypi").err


def test_the_check_lists_every_fault_of_every_file(local, fetch, dist):
    receipt = local.promote(local.staged())

    done = fetch(receipt.id, local.release.url, "--check", "pypi")

    assert (done.status, held(dist)) == (1, {})
    assert done.err.count("has a local part") == done.err.count("auditwheel") == len(receipt.files)


def test_the_pypi_check_compares_with_the_files_on_the_index(local, fetch):
    receipt = local.promote(local.staged("2.14.0", platform="windows"))
    [torch] = [file for file in receipt.files if file.name.startswith("torch-")]

    def checked(status, body):
        with serving({"/simple/torch/": (status, body.encode())}) as index:
            flags = ("--check=pypi", f"--index={index.url}/simple")
            return fetch(receipt.id, local.release.url, *flags)

    other = json.dumps({"files": [{"filename": torch.name, "hashes": {"sha256": "0" * 64}}]})
    assert "already has this name with other bytes" in checked(200, other).err
    assert [checked(*each).status for each in ((503, ""), (200, "{}"), (404, ""))] == [3, 3, 0]
    assert checked(200, f'<a href="{torch.name}#sha256={torch.sha256}">').status == 0
    assert "give --index" in fetch(receipt.id, local.release.url, "--check=pypi").err
