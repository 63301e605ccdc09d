"""Running the test command, with its streams, signals and exit status passed through."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import FrameType

from handlers.job.actions import warn

_STOPPING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_OTHER = ("SIGUSR1", "SIGUSR2")


class Process:
    """Runs a child process with this process's streams and process group, forwarding signals.

    Inside `with`, a forwarded signal does not end this process, so it can still write the evidence.
    """

    def __init__(self) -> None:
        self.stopped_by: int | None = None
        """The first signal that asked this process to stop."""
        self._child: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []

    def __enter__(self) -> "Process":
        numbers = [getattr(signal, name) for name in (*_STOPPING, *_OTHER) if hasattr(signal, name)]
        # The command inherits an ignored signal, as under nohup.
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        self._handlers = {number: signal.signal(number, self._pass_on) for number in heeded}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    def run(self, command: Sequence[str], variables: Mapping[str, str]) -> int:
        """Run a command, and return its exit status as a shell would: 128 + N after signal N."""
        # Windows would look beside wheelgate's own Python first, and would find no .bat file.
        program = shutil.which(command[0]) if sys.platform == "win32" else None
        try:
            self._child = subprocess.Popen(
                [program or command[0], *command[1:]], env=variables, close_fds=False
            )
        except OSError as error:
            warn(f"cannot start {command[0][:200]!r}: {error.strerror}.")
            return 127 if isinstance(error, FileNotFoundError) else 126
        for number in self._early:
            self._child.send_signal(number)
        status = self._child.wait()
        return 128 - status if status < 0 else status

    def _pass_on(self, number: int, _: FrameType | None) -> None:
        if signal.Signals(number).name in _STOPPING:
            self.stopped_by = self.stopped_by or number
        if _reaches_command_anyway(number):
            return
        if self._child:
            self._child.send_signal(number)
        else:
            self._early.append(number)


def _reaches_command_anyway(number: int) -> bool:
    """Whether the terminal or console already sent a signal to the command, as for Ctrl-C."""
    if sys.platform == "win32":
        return True
    with suppress(OSError):
        return number in (signal.SIGINT, signal.SIGQUIT) and os.tcgetpgrp(0) == os.getpgrp()
    return False
