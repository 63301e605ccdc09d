"""Signing keys, and the docs' command that verifies a wheel."""

import json
import os
import shutil
import subprocess
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.examples import ROOT, blocks


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def pem(key, encryption=None):
    encryption = encryption or form.NoEncryption()
    return key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, encryption).decode()


def summary_of(world, receipt):
    return world.stores / receipt.channel / "_wheelgate" / "summaries" / f"{receipt.id}.json"


def statement_in(summary):
    return json.loads(b64decode(json.loads(summary.read_text())["payload"]))


def run_example(program, folder, **environ):
    """Run a shell example of the docs. Any proxy is the tests' port that refuses connections."""
    [script] = [each for each in blocks("signing.md", "sh") if f"{program} " in each]
    path = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"]])
    if not shutil.which(program, path=path):
        pytest.skip(f"{program} is absent")
    offline = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), os.environ["AWS_ENDPOINT_URL"])
    environ |= offline | {"PATH": path, "HOME": str(folder)}
    return subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=environ, capture_output=True, text=True
    )


def cosign(folder, summary, wheel, key=None):
    """Its refusal, or None. Without a key it takes the `wheelgate.pub` that the folder has."""
    if key:
        public = key.public_key().public_bytes(
            form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo
        )
        (folder / "wheelgate.pub").write_bytes(public)
    shutil.copy(summary, folder / "summary.json")
    done = run_example("cosign", folder, WHEEL=str(wheel))
    return done.stderr if done.returncode else None
