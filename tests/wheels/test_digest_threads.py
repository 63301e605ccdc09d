"""The digest's threads share one file, and hold zipfile's private lock to open a member.

Without that lock, Python 3.12.1 and 3.13.0 misread members. Other versions tolerate the
interruption, so the test looks for the interruption itself.
"""

import os
import subprocess
import sys
from pathlib import Path

import packaging
import pytest

from tests.support.examples import tool

SCRIPT = Path(__file__).with_name("digest_in_threads.py")


@pytest.mark.parametrize("age", ["current", pytest.param("newest", marks=pytest.mark.slow)])
def test_no_thread_reads_while_another_opens_a_member(age):
    python = sys.executable if age == "current" else tool(f"python-{age}")
    paths = (SCRIPT.parents[2], Path(packaging.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    done = subprocess.run([python, SCRIPT], env=environment, capture_output=True, text=True)
    assert done.stdout == "0 of 400 headers were interrupted\n", done.stderr
