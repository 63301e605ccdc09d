"""Runs at the start of each Python process of the tests, and logs where modules are loaded from.

It must run on Python 3.7 with the standard library alone. It writes each line at once, to a file
for each process id, so that a crash or a fork loses nothing.
"""

# It imports only what Python has loaded by now, and pathlib is not among that.
# ruff: noqa: PTH100, PTH118

from __future__ import annotations

import atexit
import os
import sys
from io import FileIO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OUTERMOST = "WHEELGATE_OUTERMOST"
"""Set for the command. A Python process removes it, so those that it starts do not have it."""


def start(folder: str, watched: set[str]) -> None:
    """Log the modules that `watched` names. `NAME.*` stands for each child of a package.

    Any other top-level module is logged if it lies outside Python's own folders, as in a checkout.
    """
    # Tests may replace these with mocks.
    getpid, version = os.getpid, "{}.{}".format(*sys.version_info)
    prefixes = (os.path.join(sys.prefix, ""), os.path.join(sys.base_prefix, ""))

    def log(event: str, module: str = "", path: str = "") -> None:
        try:
            with FileIO(f"{folder}/{getpid()}.log", "a") as file:
                file.write(f"{(event, module, path, version)!a}\n".encode())
        except OSError:
            pass  # The process may have outlived the command, or have changed its user.

    def log_load(spec: Any) -> None:
        try:
            parent = spec.name.rpartition(".")[0]
            is_watched = spec.name in watched or f"{parent}.*" in watched
            if spec.has_location and (
                is_watched or not (parent or spec.origin.startswith(prefixes))
            ):
                log("loaded", spec.name, os.path.abspath(spec.origin))
        except Exception:
            pass  # A module may have no spec, and an import hook may make an odd one.

    def log_end() -> None:
        log_load(getattr(sys.modules.get("__main__"), "__spec__", None))  # python -m MODULE
        if not _has_uncaught_exception():
            log("ended")

    # Every module that is made from a spec passes through this function before its code runs,
    # whichever finder found it. A finder of our own would miss those that come before it, such
    # as pytest's, and could not tell an import from a mere `find_spec`.
    importlib: Any = sys.modules["_frozen_importlib"]
    init_module_attrs = importlib._init_module_attrs

    def log_and_init(spec: Any, *arguments: Any, **keywords: Any) -> Any:
        log_load(spec)
        return init_module_attrs(spec, *arguments, **keywords)

    importlib._init_module_attrs = log_and_init
    for name in watched.intersection(sys.modules):  # A .pth file has imported these.
        log_load(getattr(sys.modules[name], "__spec__", None))
    if os.environ.pop(OUTERMOST, None):
        log("outermost")
    atexit.register(log_end)


def _has_uncaught_exception() -> bool:
    # pytest keeps a test's exception here too, but that one never reached the first frame.
    frame = getattr(getattr(sys, "last_traceback", None), "tb_frame", None)
    if frame is None or frame.f_back:
        return False
    return frame.f_code.co_name in ("<module>", "_run_module_as_main")
