"""A forked command must look to a test like one that started afresh."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("preloaded_scripts")

WAITING = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(flush=True)
time.sleep(60)
"""


def run(script, *arguments, **options):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_a_forked_command_gets_the_callers_arguments_streams_environment_cwd_and_umask(tmp_path):
    script = (
        "import os, sys; print(sys.argv[1], input(), os.getenv('A'), os.getcwd(), os.umask(0));"
        "print('PYTEST_VERSION' in os.environ, file=sys.stderr)"
    )
    environ = {k: v for k, v in os.environ.items() if k != "PYTEST_VERSION"} | {"A": "é"}

    done = run(script, "first", input="typed\n", env=environ, cwd=tmp_path, umask=0o7)

    assert (done.stdout, done.stderr) == (f"first typed é {tmp_path} 7\n", "False\n")


@pytest.mark.parametrize(
    ("ending", "status", "error"),
    [
        ("pass", 0, ""),
        ("sys.exit(3)", 3, ""),
        ("sys.exit('no')", 1, "no"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("os._exit(4)", 4, ""),
        ("os.kill(os.getpid(), 15)", -15, ""),
    ],
)
def test_a_forked_commands_exit_status_and_error_reach_the_caller(ending, status, error):
    done = run(f"import os, sys; {ending}")

    assert done.returncode == status
    assert error in done.stderr


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 7), (signal.SIGKILL, -9)])
def test_a_signal_reaches_the_command(number, status):
    with subprocess.Popen([sys.executable, "-c", WAITING], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=30)

    assert process.returncode == status


def test_different_interpreter_settings_start_a_fresh_interpreter(request):
    script = "import sys; print('dbos' in sys.modules)"

    assert run(script).stdout == f"{not request.config.option.no_fork_server}\n"
    assert run(script, env=os.environ | {"PYTHONHASHSEED": "41"}).stdout == "False\n"
