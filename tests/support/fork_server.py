"""Runs a Python command in a fork of a process that has done the imports already.

    fork_server.py serve LISTENING_FD (pip | wheelgate)
    fork_server.py run SOCKET (-m MODULE | -c SCRIPT) [ARGUMENT]...

`run` stands in for the command. The fork gets its streams, environment, directory, umask,
cores and signals, and `run` ends as the fork does. It starts for every command, so this file
imports very little at its top.
"""

import _signal
import _socket
import marshal
import os
import sys

FORWARDED = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM)
STREAMS = (0, 1, 2)
PIP_MODULES = (
    "pip._internal.cli.main",
    "pip._internal.commands.install",
    "pip._internal.resolution.resolvelib.resolver",
    "pip._internal.metadata.importlib",
    "pip._vendor.truststore",
)


def run(address, *command):
    server = _socket.socket(_socket.AF_UNIX)
    server.connect(address)
    directory = os.getcwdb()  # noqa: PTH109
    request = marshal.dumps((command, dict(os.environb), directory, os.umask(0), os.getpid()))
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in STREAMS)
    server.sendmsg([len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    server.sendall(request)
    for number in FORWARDED:
        _signal.signal(number, lambda received, _: server.send(bytes([received])))
    status = int(server.recv(8))
    if status < 0:
        if -status != _signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def serve(listening, program):
    """Until standard input closes. The imports wait for the first command, which may never come."""
    import select
    import socket

    door, loaded = socket.socket(fileno=int(listening)), False
    sys.path[0] = ""
    _signal.signal(_signal.SIGCHLD, _reap)
    while sys.stdin not in select.select([door, sys.stdin], [], [])[0]:
        if not loaded:
            _preload(program)
            loaded = True
        with door.accept()[0] as client:
            if os.fork() == 0:
                _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
                door.close()
                _supervise(client)


def _reap(*_):
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        pass


def _preload(program):
    """An import that fails here fails again in the fork, where the test sees it."""
    import gc
    import runpy  # noqa: F401
    from contextlib import suppress
    from importlib import import_module

    gc.disable()
    with suppress(Exception):
        if program == "pip":
            for name in PIP_MODULES:
                import_module(name)
            # It runs several programs to describe this machine, and keeps the answer.
            import_module("pip._internal.network.session").user_agent()
        else:
            import_module("alembic.command")
            for name, _ in import_module("handlers.cli.commands").COMMANDS.values():
                import_module(f"handlers.cli.{name or 'main'}")
    gc.freeze()
    gc.enable()


def _supervise(client):
    """Start the command, pass signals on to it, and report how it ended."""
    import socket
    import threading

    size, streams, *_ = socket.recv_fds(client, 4, len(STREAMS))
    request = marshal.loads(client.recv(int.from_bytes(size), socket.MSG_WAITALL))
    if (pid := os.fork()) == 0:
        client.close()
        for stream, number in zip(streams, STREAMS, strict=True):
            os.dup2(stream, number)
            os.close(stream)
        _become(*request)
    for stream in streams:
        os.close(stream)

    unreaped = threading.Lock()

    def forward():
        """If the stand-in is killed, so is the command."""
        number = None
        while number != _signal.SIGKILL:
            number = (client.recv(1) or [_signal.SIGKILL])[0]
            with unreaped:
                os.kill(pid, number)

    threading.Thread(target=forward, daemon=True).start()
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        unreaped.acquire()
        client.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _become(command, environ, directory, umask, stand_in):
    """Run the command, and end as Python would, short of freeing every object."""
    import atexit
    import threading

    os.environb.clear()
    os.environb.update(environ)
    os.chdir(directory)
    os.umask(umask)
    status = 0
    try:
        if sys.platform == "linux":
            os.sched_setaffinity(0, os.sched_getaffinity(stand_in))
            os.sched_setscheduler(0, os.sched_getscheduler(stand_in), os.sched_param(0))
        _execute(*command)
    except SystemExit as ending:
        status = ending.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    try:
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def _execute(flag, target, *arguments):
    import runpy

    sys.argv = [flag, *arguments]
    if flag == "-c":
        exec(target, {"__name__": "__main__"})
        return
    if not hasattr(sys.modules.get(target), "__path__"):
        # runpy warns of a module that is both imported and run.
        sys.modules.pop(target, None)
    runpy.run_module(target, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    {"run": run, "serve": serve}[sys.argv[1]](*sys.argv[2:])
