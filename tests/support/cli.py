# SPDX-License-Identifier: MIT
"""The real command line, in a process of its own."""

import subprocess
import sys
import time


def start(*arguments, **options):
    return subprocess.Popen(
        # A suite started in the background would pass on its deafness to Ctrl-C.
        ["env", "--default-signal=INT", sys.executable, "-m", "smiscope", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        **options,
    )


def finish(process):
    """Its exit status and all that it printed."""
    printed = process.communicate(timeout=1500)[0]
    print(printed)
    assert "Traceback" not in printed
    return process.returncode, printed


def wait_for(happened, process=None, within_s=1500):
    deadline = time.monotonic() + within_s
    while not happened():
        assert process is None or process.poll() is None, finish(process)
        assert time.monotonic() < deadline
        time.sleep(0.1)
