"""Prints the progress and warnings of `wheelgate stage`."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Mapping

from bot import words
from bot.index.staging import StageReport
from bot.markdown import plain
from bot.wheels.manifest import StagedFile

_TERMINAL_SECONDS = 0.1
_LOG_SECONDS = 30
_BAR = 20


def size_text(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale * 0.99995:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


class PrintedReport(StageReport):
    """Prints a line for each staged file, and progress as a bar or, in a log, every 30 seconds."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._terminal = sys.stderr.isatty()
        self._sent: dict[str, int] = {}
        self._total, self._began, self._shown, self._width = 0, 0.0, 0.0, 0

    def warn(self, message: str) -> None:
        self._line(f"wheelgate: {plain(message, 2000)}", err=True)

    def left_out(self, name: str, reason: str) -> None:
        self._line(f"Left out {plain(name)}: {reason}.")

    def hashing(self, sizes: Mapping[str, int]) -> None:
        self._total = sum(sizes.values())
        self._line(f"Hashing {words.count(len(sizes), 'file')}, {size_text(self._total)}")

    def sent(self, name: str, position: int) -> None:
        with self._lock:
            now = self._clock()
            if not self._sent:
                self._began, self._shown = now, -1 if self._terminal else now
            self._sent[name] = position
            if now - self._shown >= (_TERMINAL_SECONDS if self._terminal else _LOG_SECONDS):
                self._shown = now
                self._show(sum(self._sent.values()), now - self._began)

    def staged(self, file: StagedFile, *, uploaded: bool) -> None:
        verb = "Uploaded" if uploaded else "Recorded"
        self._line(f"{verb} {file.name}  {size_text(file.size)}  sha256:{file.sha256}")

    def close(self) -> None:
        """Erase the progress bar from the terminal."""
        self._draw("")

    def _show(self, sent: int, seconds: float) -> None:
        share = sent / max(self._total, 1)
        rate = f", {size_text(sent / seconds)}/s" if seconds >= 1 else ""
        text = f"{share:.0%} of {size_text(self._total)}{rate}"
        if self._terminal:
            self._draw(f"Uploading [{'#' * int(share * _BAR):<{_BAR}}] {text}")
        else:
            print(f"Uploading: {text}")

    def _draw(self, text: str) -> None:
        text = text[: shutil.get_terminal_size().columns - 1]
        if text or self._width:
            print(f"\r{' ' * self._width}\r{text}", end="", file=sys.stderr, flush=True)
        self._width = len(text)

    def _line(self, text: str, *, err: bool = False) -> None:
        with self._lock:
            self._draw("")
            print(text, file=sys.stderr if err else sys.stdout)
