"""Publishing with `pages = false`."""

from dataclasses import replace

import pytest

from bot.errors import WheelgateError
from bot.index.publish import NotInstallable, confirm, has_landed
from bot.index.records import publication_of
from bot.policy.load import load_policy
from bot.wheels.contents import Contents
from bot.wheels.layout import Destination
from tests.support.dated_releases import release, staged
from tests.support.generator import generate_pages
from tests.support.http_stub import serving_folder
from tests.support.policies import adding, changed
from tests.support.releases import CONTENTS, NEW, PACKAGES, Site


@pytest.fixture
def theirs(tmp_path):
    (store := tmp_path / "whl").mkdir()
    with serving_folder(tmp_path) as url:
        destination = Destination(store.as_uri(), "by-project", f"{url}all/", pages=False)
        yield Site(tmp_path, (tmp_path / "staging").as_uri(), destination)


def landed(site, manifest, contents=CONTENTS, **options):
    """The draft of a promotion that waits for the generator."""
    with pytest.raises(NotInstallable, match="does not list"):
        site.publish(site.prepare(manifest, contents=contents), "4711-0", **options)
    return publication_of(site.destination, "4711-0").receipt


def test_sidecars_land_before_their_wheels_and_hosts_after_what_they_need(theirs):
    written = []
    draft = landed(theirs, theirs.staged(packages=PACKAGES), after_write=written.append)

    wheels = [key for key in written if key.endswith(".whl")]
    order = [key.partition("/")[0] for key in wheels]
    assert "drafts" in written[0]
    assert len(wheels) == len(draft.files)
    assert all(written.index(f"{key}.metadata") < written.index(key) for key in wheels)
    needed = [name for name in order if name.startswith("amd-torch-") or name == "triton"]
    assert max(map(order.index, needed)) < order.index("torch") < order.index("torchvision")
    assert not [key for key in written if "index.html" in key or "receipts" in key]

    assert has_landed(theirs.destination, draft)
    theirs.release.delete([f"{wheels[0]}.metadata"])
    assert not has_landed(theirs.destination, draft)


@pytest.mark.parametrize(
    ("href", "fault"),
    [
        ("{name}#sha256=" + "0" * 64, "hash of other bytes"),
        ("elsewhere/{name}", "its link answers 404"),
        ("file:///{name}", "by another protocol"),
    ],
)
def test_a_generated_link_that_pip_cannot_use_does_not_confirm_the_release(theirs, href, fault):
    draft = landed(theirs, theirs.one("torch", "1.0"), contents=Contents())
    name = draft.files[0].name
    (page := theirs.scratch / "all/torch/index.html").parent.mkdir(parents=True)
    page.write_text(f'<a href="{href.format(name=name)}">x</a>')

    with pytest.raises(NotInstallable, match=fault):
        confirm(theirs.destination, draft)
    generate_pages(theirs.release.root, theirs.scratch / "all")
    assert confirm(theirs.destination, draft) == draft
    assert publication_of(theirs.destination, draft.id).finished


def test_a_dependency_that_the_generator_has_yet_to_list_is_waited_for(theirs):
    landed(theirs, theirs.staged())
    vision = theirs.one("torchvision", "1.0", requires=[f"torch=={NEW}"])
    contents = Contents(["torchvision"], ["torch"])

    plan = theirs.prepare(vision, contents=contents)
    assert not plan.problems
    assert "in the store, but not yet at" in plan.waiting[0]
    generate_pages(theirs.release.root, theirs.scratch / "all")
    assert not theirs.prepare(vision, contents=contents).waiting


async def test_a_link_to_a_file_that_retention_removed_meets_no_pin(theirs, expire):
    generated = theirs.destination
    theirs.destination = replace(generated, pages=True)
    release(theirs, 1, "ext 1", "kernel 1")
    release(theirs, 2, "ext 2")
    generate_pages(theirs.scratch / "whl", theirs.scratch / "all")
    theirs.destination, pinning = generated, staged(theirs, ["ext 3 kernel==1"])
    assert not theirs.prepare(pinning, contents=Contents()).waiting

    await expire(theirs, 99)

    [reason] = theirs.prepare(pinning, contents=Contents()).waiting
    assert "kernel==1" in reason


def test_channels_that_share_a_store_must_agree_on_who_writes_its_pages():
    shared = changed("s3://wheels/fanout/", "s3://wheels/nightly/")
    with pytest.raises(WheelgateError, match="channel 'nightly', which has `pages = false`"):
        load_policy(adding("channels.nightly", "pages = false", shared))
