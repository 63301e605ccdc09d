"""What PyPI refuses. Each case takes a file that it accepts, and changes one thing."""

import io
import random
import tarfile
import warnings
import zipfile
from datetime import timedelta

import pytest

from bot.files import MIB
from bot.wheels.pypi.files import file_faults
from bot.wheels.pypi.projects import ProjectPage, UploadLimits, project_faults
from bot.wheels.receipt import ReleasedFile
from tests.support.releases import NOW

WHEEL, SDIST = "my_ext-1.0-py3-none-any.whl", "my_ext-1.0.tar.gz"
INFO = "my_ext-1.0.dist-info/"
METADATA = "Metadata-Version: 2.4\nName: My.Ext\nVersion: 1.0\n"


def wheel(lines="", members=None, *, metadata=METADATA, to=None, more=lambda archive: None):
    to = to or io.BytesIO()
    usual = {"METADATA": metadata + lines, "WHEEL": "Tag: py3-none-any\n", "RECORD": "a,,\n"}
    with zipfile.ZipFile(to, "w", zipfile.ZIP_DEFLATED) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, text in (usual | (members or {})).items():
            if text is not None:
                archive.writestr(INFO + name, text)
        more(archive)
    return to.getvalue()


def sdist(lines="", *others):
    with tarfile.open(fileobj=(to := io.BytesIO()), mode="w:gz") as archive:
        for name in ("my_ext-1.0/PKG-INFO", "my_ext-1.0/setup.py", *others):
            entry, data = tarfile.TarInfo(name), (METADATA + lines).encode()
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return to.getvalue()


def faults(data, name=WHEEL):
    return list(file_faults(name, io.BytesIO(data)))


def assert_only(found, said):
    assert [said in each for each in found] == ([True] if said else []), found


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("Home-page: UNKNOWN\nAuthor-email: UNKNOWN\nLicense: UNKNOWN\n", None),
        ("Author-email: A Team <team@example.com>\nProject-URL: Docs, https://a.test/b\n", None),
        ("Requires-Dist: torch==2.8.0+cu128\nClassifier: Environment :: GPU\n", None),
        ("Description-Content-Type: text/markdown\n\n`open", None),
        ("\n`open", "does not render as reStructuredText (line 1"),
        ("Requires-Dist: torch @ https://a.test/torch.whl\n", "names torch by URL"),
        ("Obsoletes-Dist: not one\n", "not a valid requirement"),
        ("Classifier: Private :: Do Not Upload\n", "is unknown"),
        ("Classifier: Natural Language :: Ukranian\n", "Use 'Natural Language :: Ukrainian'"),
        (f"Summary: {'x' * 512}\n", None),
        (f"Summary: {'x' * 513}\n", "longer than 512"),
        ("License: MIT\nLicense-Expression: MIT\n", "Drop License"),
        ("License-Expression: Mine\n", "metadata is invalid"),
        ("License-File: LICENSE\n", f"lacks {INFO}licenses/LICENSE"),
        ("Maintainer-email: nobody\n", "not an e-mail address"),
        ("Home-page: a.test\n", "not an http or https URL"),
        ("Project-URL: Code, git://a.test/b\n", "not an http or https URL"),
        (f"Project-URL: {'x' * 33}, https://a.test\n", "1 to 32 characters"),
        ("Colour: red\n", "malformed fields: colour"),
    ],
)
def test_metadata_that_pypi_refuses_is_named(lines, said):
    assert_only(faults(wheel(lines)), said)


def test_license_files_count_only_since_they_were_specified():
    assert faults(wheel("License-File: A\n", metadata=METADATA.replace("2.4", "2.1"))) == []
    assert faults(wheel("License-File: A\n", {"licenses/A": "text"})) == []


@pytest.mark.parametrize(
    "tag",
    ["manylinux_2_28_aarch64.manylinux2014_x86_64", "macosx_14_0_arm64", "macosx_10_9_x86_64"],
)
def test_platform_tags_that_pypi_takes_pass(tag):
    assert faults(wheel(), WHEEL.replace("any", tag)) == []


@pytest.mark.parametrize(
    "tag", ["linux_x86_64", "macosx_14_2_arm64", "manylinux1_aarch64", "musllinux_1_2_ppc64"]
)
def test_one_refused_platform_refuses_the_wheel(tag):
    assert_only(faults(wheel(), WHEEL.replace("any", f"win32.{tag}")), f"platform tag {tag}")


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError


def commented(archive):
    (entry := zipfile.ZipInfo("a")).comment = b"note"
    archive.writestr(entry, "")


def as_zip64(archive):
    with archive.open("large", "w", force_zip64=True) as member:
        member.write(b"kernels")


ARCHIVES = {
    "lacks my_ext-1.0.dist-info/RECORD": lambda: wheel(members={"RECORD": None}),
    "RECORD is invalid": lambda: wheel(members={"RECORD": b"\xff"}),
    "txt is invalid": lambda: wheel(members={"entry_points.txt": "[console_scripts]\n../a = b:c"}),
    "a data descriptor": lambda: wheel(to=Pipe()),
    "data before its first": lambda: b"#!/bin/sh\n" + wheel(),
    "data after its end": lambda: wheel() + b"\n",
    "two members of one name": lambda: wheel(more=lambda a: a.writestr(f"{INFO}WHEEL", "")),
    "neither stored nor": lambda: wheel(more=lambda a: a.writestr("a", "", zipfile.ZIP_BZIP2)),
    "a control character": lambda: wheel(members={"a\nb": ""}),
    "with a comment": lambda: wheel(more=commented),
    "differs from its directory": lambda: wheel(members={"aaa": ""}).replace(b"/aaa", b"/bbb", 1),
    "50 times its size": lambda: wheel(more=lambda a: a.writestr("a", bytes(64 * MIB), None, 1)),
    "not a valid wheel": lambda: wheel()[:-30],
    "describes My.Ext 2.0": lambda: wheel(metadata=METADATA.replace("1.0", "2.0")),
    "": lambda: wheel(more=as_zip64),
}


@pytest.mark.parametrize("said", ARCHIVES)
def test_archive_faults_that_pypi_refuses_are_named(said):
    assert_only(faults(ARCHIVES[said]()), said)


@pytest.mark.parametrize("record", ["a\n", "a,sha256=x\n", "a,sha256=x,large\n"])
def test_a_record_that_installers_cannot_read_is_refused(record):
    assert faults(wheel(members={"RECORD": record})) == ["Its RECORD is invalid."]


def test_bad_file_names_and_sdists_are_named():
    assert "must start with 'my_ext-'" in faults(wheel(), WHEEL.replace("my_", "My."))[0]
    assert faults(sdist("License-File: A\n", "my_ext-1.0/A"), SDIST) == []
    assert_only(faults(sdist(), "my-ext-1.0.tar.gz"), f"must be named {SDIST}")
    assert_only(faults(sdist("License-File: A\n"), SDIST), "lacks my_ext-1.0/A")
    assert_only(faults(sdist("", "beside"), SDIST), "not all in one folder")
    assert_only(faults(b"", "my_ext-1.0.zip"), "neither a wheel's nor")


@pytest.mark.parametrize("name", [WHEEL, SDIST])
def test_a_corrupted_file_gives_messages_and_no_exception(name):
    chance, refused = random.Random(16), 0
    intact = sdist() if name == SDIST else wheel(members={"entry_points.txt": "[a]\nb = c"})
    for _ in range(300):
        data = bytearray(intact)
        data[chance.randrange(len(data))] = chance.randrange(256)
        found = faults(data, name)
        assert all(each.endswith(".") for each in found)
        refused += bool(found)
    assert refused > 100


def released(name=WHEEL, size=1, sha256="a"):
    return ReleasedFile(name=name, url="", size=size, sha256=sha256)


def uploaded(name, sha256="b", days=0, size=1):
    at = NOW - timedelta(days=days)
    return {"filename": name, "hashes": {"sha256": sha256}, "upload-time": at, "size": size}


@pytest.mark.parametrize(
    ("files", "page", "said"),
    [
        ([released(size=100 * MIB)], [uploaded(SDIST, days=14)], None),
        ([released(size=100 * MIB + 1)], [], "101 MiB, over the limit of 100"),
        ([released()], [uploaded(WHEEL, "a", days=99, size=10**11)], None),
        ([released()], [uploaded(WHEEL)], "with other bytes"),
        ([released()], [uploaded("my_ext-1.0.0.tar.gz", days=15)], "over 14 days ago"),
        ([released()], [uploaded("my_ext-0.9.tar.gz", days=15)], None),
        ([released()], [uploaded("my_ext-0.9.tar.gz", size=10 * 1024 * MIB)], "10 GiB"),
        ([released(SDIST)], [uploaded("my-ext-1.0.zip")], "already has a source distribution"),
        ([released(), released(WHEEL.replace("py3", "py2"))], [], f"same bytes as {WHEEL}"),
    ],
)
def test_an_upload_is_checked_against_limits_and_earlier_uploads(files, page, said):
    found = project_faults(files, ProjectPage(files=page), UploadLimits(), NOW)
    assert_only([fault for _, fault in found], said)


def test_raised_limits_and_an_archived_project():
    large, raised = [released(size=11 * 1024 * MIB)], UploadLimits(12_000, 20)
    assert list(project_faults(large, ProjectPage(files=[]), raised, NOW)) == []
    page = ProjectPage.parse(b'{"files": [], "project-status": {"status": "archived"}}')
    assert_only([fault for _, fault in project_faults(large, page, raised, NOW)], "is archived")
