"""Converting a receipt into an in-toto statement that holds a SLSA verification summary."""

from base64 import urlsafe_b64encode
from typing import Any
from urllib.parse import quote

from bot import words
from bot.wheels.receipt import Receipt

PREDICATE_TYPE = "https://slsa.dev/verification_summary/v1"


def statement(receipt: Receipt, receipt_url: str) -> dict[str, Any]:
    """Build the in-toto statement for a receipt.

    It links to the receipt without hashing it, since retention edits receipts later.
    """
    policy = urlsafe_b64encode(bytes.fromhex(receipt.policy_sha256)).decode().rstrip("=")
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": _subjects(receipt),
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "verifier": {"id": f"urn:wheelgate:{receipt.repository}:{quote(receipt.channel)}"},
            "timeVerified": words.stamp(receipt.promoted_at),
            "resourceUri": quote(receipt_url, safe=":/%"),
            # A receipt knows its policy only by its hash, which RFC 6920 makes a URI of.
            "policy": {
                "uri": f"ni:///sha-256;{policy}",
                "digest": {"sha256": receipt.policy_sha256},
            },
            "verificationResult": "PASSED",
            # The gate judges tests. It knows nothing of how well a builder is isolated.
            "verifiedLevels": ["SLSA_BUILD_LEVEL_UNEVALUATED"],
        },
    }


def _subjects(receipt: Receipt) -> list[dict[str, Any]]:
    """List each released file once as an in-toto subject.

    Annotations give the bypassed families, the families that installed the file, and whether the
    store's existing bytes were kept.
    """
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for cell in receipt.cells:
        bypassed = {target.family for target in cell.targets if target.outcome == "bypassed"}
        for file in cell.files:
            notes = found.setdefault((file.name, file.sha256), {})
            if file.kept:
                notes["kept"] = True
            if bypassed:
                notes["bypassed"] = sorted({*notes.get("bypassed", ()), *bypassed})
            if file.installed_by is not None:
                notes["installedBy"] = sorted({*notes.get("installedBy", ()), *file.installed_by})
    return [
        {"name": name, "digest": {"sha256": sha256}} | ({"annotations": notes} if notes else {})
        for (name, sha256), notes in sorted(found.items())
    ]
