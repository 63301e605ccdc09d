import pytest

from tests.support.act import download, open_act
from tests.support.examples import ROOT, tool


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    """The real wheels that the Action and the starter's steps ask an index for."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    action = ROOT / "config/action"
    download(folder, "--no-deps", f"--requirement={action}/requirements-gate.txt")
    download(folder, "--python-version=3.10", "auditwheel", "patchelf")
    pins = [f"--requirement={action}/requirements{name}.txt" for name in ("", "-s3")]
    download(folder, "--python-version=3.10", "--no-deps", *pins)
    # pip reads markers for the Python that runs it, so pytest's needs on 3.10 are named too.
    tools = ["pytest", "exceptiongroup", "tomli", "setuptools", "uv"]
    return download(folder, "--python-version=3.10", *tools)


@pytest.fixture
async def act(tmp_path, request):
    tool("act")
    async with open_act(tmp_path / "act", request.getfixturevalue("wheelhouse")) as opened:
        yield opened
