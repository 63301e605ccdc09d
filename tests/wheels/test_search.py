import pytest

from bot.errors import BadInput
from bot.wheels.search import key_of, keys_of

NAME = "amd_torch-2.14.0+rocm7.1-cp312-cp312-linux_x86_64.whl"
ENCODED, SHA256 = NAME.replace("+", "%2B"), "0a" * 32


@pytest.mark.parametrize(
    "query",
    [
        NAME,
        f" {NAME.upper()}\n",
        ENCODED,
        f"Downloading {ENCODED} (1.2 GB)",
        f"Using cached {ENCODED}.metadata (28 kB)",
        f'"amd-torch[x] @ https://example.com/a/{ENCODED}?signed=1#sha256={SHA256}"',
        f"C:\\My wheels\\{NAME}",
        "2.14.0+rocm7.1",
        "2.14.0%2Brocm7.1",
        "2.14",
        "Amd.Torch[device-gfx942] == 2.14.0",
        "amd-torch==2.14.0+rocm7.1",
        "amd-torch   2.14.0+rocm7.1",
        "amd-torch-2.14.0+rocm7.1",
        f"amd-torch==2.14.0 --hash=sha256:{SHA256}",
        SHA256,
        f"sha256:{SHA256.upper()}",
        f"--hash=sha256:{SHA256}",
    ],
)
def test_each_way_to_name_a_file_finds_it(query):
    assert key_of(query) in keys_of(NAME, SHA256)


@pytest.mark.parametrize(
    "query", ["2.14.1", "2.14.0+rocm7.2", "torch==2.14.0", "b" * 64, NAME.replace("312", "313")]
)
def test_a_similar_but_different_query_finds_nothing(query):
    assert key_of(query) not in keys_of(NAME, SHA256)


@pytest.mark.parametrize(
    "query", ["", "torch", "torch>=2", "2.14 1", SHA256[:-2], "a%00-1.zip", "1" * 5000]
)
def test_a_query_that_is_no_file_name_version_or_hash_is_refused(query):
    with pytest.raises(BadInput, match=r"is not a wheel's file name|at most 2000"):
        key_of(query)
