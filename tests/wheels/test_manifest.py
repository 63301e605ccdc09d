import pytest

from bot.wheels.manifest import Manifest, StagedFile

FILE = {"name": "torch-2.14.0+rocm10-py3-none-any.whl", "size": 1, "sha256": "a" * 64, "etag": "e"}
MANIFEST = {
    "repository": "Acme/wheels",
    "run_id": 47,
    "run_attempt": 1,
    "platform": "linux",
    "python": "3.12",
    "ref": "nightly",
    "families": ["gfx1151"],
    "location": "s3://b/staging/acme/wheels/47/a/",
    "files": [StagedFile(**FILE)],
}


@pytest.mark.parametrize(
    "change",
    [
        {"name": "../torch-1-py3-none-any.whl"},
        {"name": "torch-1-py3-none-any/x.whl"},
        {"name": "torch-1-py3-none-a\\b.whl"},
        {"name": "torch-1-py3-none-any.whl\n"},
        {"name": "index.html"},
        {"name": "torch.whl"},
        {"sha256": '"><script>'},
        {"etag": "a\r\nb: c"},
        {"size": -1},
    ],
)
def test_a_hostile_file_is_refused(change):
    StagedFile(**FILE)
    with pytest.raises(ValueError, match=r"\w"):
        StagedFile(**FILE | change)


@pytest.mark.parametrize("change", [{"families": [".."]}, {"files": [StagedFile(**FILE)] * 2}])
def test_a_hostile_manifest_is_refused(change):
    with pytest.raises(ValueError, match=r"\w"):
        Manifest(**MANIFEST | change)


@pytest.mark.parametrize("rest", ["471/a/", "47/../48/", "47/%2e%2e/48/", "47/..\\48/", "47/a"])
def test_a_location_cannot_leave_its_run(rest):
    manifest = Manifest(**MANIFEST)
    assert manifest.is_inside("s3://b/staging")
    outside = manifest.replace(location=f"s3://b/staging/acme/wheels/{rest}")
    assert not outside.is_inside("s3://b/staging")
