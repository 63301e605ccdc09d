"""PyPI's rules are among a release's checks, in each kind of store."""

import zipfile

import pytest

from bot.sandbox.wheels import make_sdist, make_wheel
from bot.wheels.contents import Contents
from bot.wheels.pypi.projects import without_variants

FOR_PYPI = Contents(pypi=["ext"])


def with_readme(path, text):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["ext-1.0.dist-info/METADATA"] += (
        f"Description-Content-Type: text/x-rst\n\n{text}".encode()
    )
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


@pytest.mark.parametrize(("readme", "codes"), [("Fine.", []), ("`broken_", ["pypi"])])
def test_a_readme_must_render(site, tmp_path, readme, codes):
    with_readme(make_wheel(tmp_path / "dist", "ext", "1.0"), readme)
    make_sdist(tmp_path / "dist", "ext", "1.0")
    staged = site.stage(tmp_path / "dist", sdists=True)

    assert [each.code for each in site.prepare(staged, contents=FOR_PYPI).problems] == codes
    assert site.prepare(staged, contents=Contents(pypi=["other"])).problems == ()


def test_a_local_version_is_a_variant_only_if_its_axes_have_no_plain_wheel():
    plain, dirty, variant = (f"ext-1.0{x}-cp312-cp312-win_amd64.whl" for x in ("", "+d", "+cu130"))
    files = [({"cuda": "126"}, plain), ({"cuda": "126"}, dirty), ({"cuda": "130"}, variant)]

    assert without_variants(files) == {plain, dirty}
    assert without_variants([({}, "ext-1.0.tar.gz"), ({}, dirty)]) == {"ext-1.0.tar.gz", dirty}
