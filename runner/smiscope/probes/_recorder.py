# SPDX-License-Identifier: MIT
"""Runs a tracer in the background of a trial."""

from smiscope.probes.base import Instrument


def recorder(name: str, command: str, last_words: str = ":") -> Instrument:
    """`command` prints `recording` once it is, and finishes its files when it gets SIGTERM.

    Its errors go to NAME.log. `last_words` is shell that runs just before it is stopped.
    Two probes that ask for the same recorder share one.
    """
    pid = f"{name.replace('-', '_')}_pid"
    start = f"""
if [ -z "${{{pid}:-}}" ]; then
    mkfifo {name}.ready
    {command} </dev/null >{name}.ready 2>{name}.log &
    {pid}=$!
    read -r recorder_said <{name}.ready || :
    rm {name}.ready
    if [ "$recorder_said" != recording ]; then
        echo "The recorder {name} did not start:" >&2
        cat {name}.log >&2
        exit 1
    fi
fi
"""
    stop = f"""
if [ -n "${{{pid}:-}}" ]; then
    {last_words}
    kill "${pid}" 2>/dev/null || :
    wait "${pid}" 2>/dev/null || :
    {pid}=
    [ -s {name}.log ] || rm -f {name}.log
fi
"""
    return Instrument(start, stop)
