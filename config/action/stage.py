"""The stage Action: installs the job client, and runs `wheelgate stage` with the step's inputs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent))  # Isolated mode leaves it out.

import inputs
from install import append, install


def main() -> int:
    options = inputs.options("to", "url", "dependency-index", "python", "ref", "families")
    options += inputs.commit_options()
    client = install({})
    # A folder of its own keeps a later upload step from sending these manifests again.
    manifests = tempfile.mkdtemp(prefix="manifests-", dir=client)
    append("GITHUB_OUTPUT", f"manifests={manifests}\n")
    os.environ["WHEELGATE_RECORDS"] = manifests
    command = [sys.executable, "-ISXutf8", str(client), "stage"]
    return subprocess.run([*command, *options, inputs.given("dist")], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
