"""Which keys are taken, and what a summary says."""

import hashlib
import traceback
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption

from bot.errors import BadInput
from bot.settings import Settings
from bot.signing.envelope import signer_of, write_summary
from bot.signing.summary import statement
from bot.wheels.receipt import CellRecord, Receipt, ReleasedFile, TargetRecord
from handlers.web.server import running
from tests.support.signing import cosign, new_key, pem

KEY = new_key()
BODY = pem(KEY).splitlines()[1:-1]


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("KEY", "\n".join(BODY), "not a private key in PEM form"),
        ("KEY", pem(KEY)[:-40], "not a private key in PEM form"),
        ("KEY", "\udcff", "not a private key in PEM form"),
        ("KEY", pem(KEY, BestAvailableEncryption(b"x")), "has a password"),
        ("KEY", pem(ec.generate_private_key(ec.SECP384R1())), "neither a P-256 nor an Ed25519"),
        ("KEY_FILE", pem(KEY), "holds a key, not a path"),
        ("KEY_FILE", "\n".join(BODY), "holds a key, not a path"),
        ("KEY_FILE", b64encode(pem(KEY).encode()).decode(), "holds a key, not a path"),
        ("KEY_FILE", "absent.key", "Cannot read absent.key"),
    ],
    ids=range(9),
)
async def test_a_bad_key_stops_the_start_and_is_not_quoted(name, value, fault):
    environ = {"WHEELGATE_WEBHOOK_SECRET": "x", f"WHEELGATE_SIGNING_{name}": value}
    with pytest.raises(BadInput, match=fault) as raised:
        await running(Settings(environ)).__aenter__()

    assert not any(line in "".join(traceback.format_exception(raised.value)) for line in BODY)


def test_an_empty_key_file_is_a_bad_key_and_not_no_key(tmp_path):
    (tmp_path / "key").touch()
    with pytest.raises(BadInput, match="not a private key"):
        signer_of(Settings({"WHEELGATE_SIGNING_KEY_FILE": str(tmp_path / "key")}))


def file(name, sha256="a" * 64, **more):
    return ReleasedFile(name=name, url=f"s3://wheels/{name}", size=1, sha256=sha256, **more)


def cell(*files, **outcomes):
    targets = [TargetRecord(family=name, outcome=each) for name, each in outcomes.items()]
    place = {"platform": "linux", "python": "3.12", "ref": "main", "commit": None}
    return CellRecord(**place, builds=(), targets=targets, files=files)


def receipt(*cells):
    texts = ("repository", "channel", "workflow", "run_url", "head_sha", "actor", "reason")
    return Receipt(
        **dict.fromkeys(texts, "x"),
        **dict.fromkeys(("policy_sha256", "current_policy_sha256"), "b" * 64),
        **{"id": "1-a", "run_id": 1, "run_attempt": 1, "promoted_at": datetime.now(UTC)},
        cells=cells,
    )


def test_a_summary_claims_no_more_than_its_receipt():
    first = cell(file("shared", installed_by=["a"]), file("own"), a="passed")
    second = cell(file("shared", installed_by=[]), file("old", kept=True), b="bypassed")
    found = statement(receipt(first, second), "s3://wheels/1-a.json")

    assert [(each["name"], each.get("annotations")) for each in found["subject"]] == [
        ("old", {"kept": True, "bypassed": ["b"]}),
        ("own", None),
        ("shared", {"installedBy": ["a"], "bypassed": ["b"]}),
    ]
    assert found["predicate"]["verifiedLevels"] == ["SLSA_BUILD_LEVEL_UNEVALUATED"]


@pytest.mark.slow
def test_the_documented_verification_takes_a_wheel_as_large_as_torch(tmp_path):
    with (wheel := tmp_path / "torch.whl").open("w+b") as sparse:
        sparse.truncate(200 * 2**20)
        released = receipt(
            cell(file(wheel.name, hashlib.file_digest(sparse, "sha256").hexdigest()))
        )
    home = f"{tmp_path.as_uri()}/"
    write_summary(signer_of(Settings({"WHEELGATE_SIGNING_KEY": pem(KEY)})), home, released)

    assert cosign(tmp_path, tmp_path / "_wheelgate/summaries/1-a.json", wheel, KEY) is None
