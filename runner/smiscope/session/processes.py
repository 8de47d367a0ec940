# SPDX-License-Identifier: MIT
"""Finds and ends every process that a session started, in whatever group or session it is now.

They are known by their limit on file locks, which every child inherits and Linux ignores. An
environment variable would not do, as servers write their titles over their environment.
"""


def mark_processes(mark: int) -> str:
    """Returns shell that marks the shell that runs it, and so all of its later children."""
    return f"prlimit --pid $$ --locks={mark}: 2> /dev/null"


def end_processes(mark: int) -> str:
    """Returns shell that asks the marked processes to end, and kills those left after 5 s."""
    return f"""for signal in TERM {"0 " * 10}KILL KILL KILL; do
    pids=$(printf '%s\\n' /proc/[0-9]*/limits | xargs grep -ls '^Max file locks  *{mark} ' |
        cut -d / -f 3)
    [ -n "$pids" ] || break
    kill -$signal $pids 2> /dev/null
    sleep 0.5
done
"""
