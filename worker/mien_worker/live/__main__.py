"""The fork server. Its standard input is a socket, on which each descriptor is a new session's.

It has the libraries loaded, so a session starts without importing them, and shares their memory.
"""

import gc
import os
import signal
import socket
import sys
from importlib import import_module
from typing import NoReturn

from mien_worker.logs import configure_logging, log_exception

_SESSION_MODULE = "mien_worker.live.session"


def run_fork_server(control: socket.socket) -> None:
    """Fork a process for each descriptor that arrives on `control`, until the API closes it."""
    configure_logging()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the children.
    # Forking a process that has loaded the system's frameworks is not safe on macOS.
    if sys.platform == "linux":
        import_module(_SESSION_MODULE)
        gc.freeze()  # A collection in a child would otherwise copy every shared page.
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                control.close()
                _run_child(connection)


def _run_child(connection: socket.socket) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        import_module(_SESSION_MODULE).serve_session(connection)
    except ConnectionError:
        pass
    except Exception:
        log_exception("live session raised an internal error")
    finally:
        os._exit(0)


if __name__ == "__main__":
    run_fork_server(socket.socket(fileno=sys.stdin.fileno()))
