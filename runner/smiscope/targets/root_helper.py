# SPDX-License-Identifier: MIT
"""Keeps root for one smiscope command, so that sudo asks for the password only at its start.

sudo forgets a password within minutes, and when the terminal closes. So it is used once, to start
`serve`, which connects to smiscope and runs its scripts until that connection closes. The helper
listens on nothing: only a process that smiscope hands the connection to can reach it.

For each script, smiscope starts `request` where it would have started sudo. Both run this file on
its own, so it imports only the standard library.
"""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from threading import Thread


def serve(address: str) -> None:
    control = socket.socket(socket.AF_UNIX)
    control.connect(address)
    os.environ.pop("LD_LIBRARY_PATH", None)
    # sudo returns at once, and leaves the terminal alone. An ignored signal would be inherited.
    signal.signal(signal.SIGHUP, lambda *_: None)
    if os.fork():
        return
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    while descriptors := socket.recv_fds(control, 1, 4)[1]:
        Thread(target=_run, args=descriptors).start()


def _run(stdin: int, stdout: int, stderr: int, descriptor: int) -> None:
    """Runs one script. It is sent SIGTERM if the requester closes its side first."""
    with socket.socket(fileno=descriptor) as link, link.makefile("rb") as reader:
        try:
            size = int(reader.readline())
            if len(script := reader.read(size)) < size:
                return
            process = subprocess.Popen(
                ["sh", "-c", script], stdin=stdin, stdout=stdout, stderr=stderr, process_group=0
            )
        finally:
            for stream in (stdin, stdout, stderr):
                os.close(stream)

        def report() -> None:
            status = process.wait()
            with suppress(OSError):
                link.send(bytes([status if status >= 0 else 128 - status]))

        reporter = Thread(target=report)
        reporter.start()
        with suppress(OSError):
            link.recv(1)
        process.terminate()
        reporter.join()


def request(control: int, script: bytes) -> int:
    """Has the helper run a script on this process's streams, and returns its exit status."""
    link, far_end = socket.socketpair()

    def pass_on_termination() -> None:
        signal.sigwait({signal.SIGTERM})
        link.shutdown(socket.SHUT_WR)

    # From here the script may be running, and SIGTERM must not end this process before it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    with suppress(OSError):
        with socket.socket(fileno=control) as helper, far_end:
            socket.send_fds(helper, [b"."], [0, 1, 2, far_end.fileno()])
        link.sendall(b"%d\n%b" % (len(script), script))
        Thread(target=pass_on_termination, daemon=True).start()
        if status := link.recv(1):
            return status[0]
    sys.exit("The process that smiscope started by sudo has ended, so it is no longer root.")


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(sys.argv[2])
    else:
        sys.exit(request(int(sys.argv[2]), os.fsencode(sys.argv[3])))
