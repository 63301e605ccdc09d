"""Reading the signing key, and writing a receipt's signed summary to its store."""

import json
from typing import TYPE_CHECKING

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from bot.errors import BadInput
from bot.index.ledger import receipt_key
from bot.settings import Settings
from bot.signing.summary import statement
from bot.store.urls import open_store
from bot.wheels.receipt import Receipt

if TYPE_CHECKING:
    from securesystemslib.signer import Signer  # type: ignore[attr-defined]

SUMMARIES = "_wheelgate/summaries/"
MAKE_KEY = "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256"


def signer_of(settings: Settings) -> "Signer | None":
    """Load the signing key, or return None if none is set. Errors never quote the key."""
    if (pem := settings.signing_key) is None:
        return None
    # It is slow to import, and declares no exports.
    from securesystemslib.signer import CryptoSigner  # type: ignore[attr-defined]

    try:
        key = load_pem_private_key(pem.encode(errors="replace"), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        fault = "has a password" if "ENCRYPTED" in pem else "is not a private key in PEM form"
    else:
        is_p256 = isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name == "secp256r1"
        if is_p256 or isinstance(key, ed25519.Ed25519PrivateKey):
            return CryptoSigner(key)
        fault = "is neither a P-256 nor an Ed25519 key"
    raise BadInput(f"The key in WHEELGATE_SIGNING_KEY[_FILE] {fault}. Make one with `{MAKE_KEY}`.")


def write_summary(signer: "Signer", home: str, receipt: Receipt) -> str:
    """Write or overwrite a receipt's signed summary in its store, and return the summary's URL."""
    from securesystemslib.dsse import Envelope

    store = open_store(home)
    payload = json.dumps(statement(receipt, store.url + receipt_key(receipt.id))).encode()
    envelope = Envelope(payload, "application/vnd.in-toto+json", {})
    envelope.sign(signer)
    key = receipt_key(receipt.id, SUMMARIES)
    store.put(key, json.dumps(envelope.to_dict()).encode())
    return store.url + key
