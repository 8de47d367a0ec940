# SPDX-License-Identifier: MIT
"""Runs a tracer in the background of a trial."""

import shlex


def start_recorder(name: str, command: str) -> str:
    """Shell that returns once `command` has printed `recording`. Its errors go to NAME.log."""
    return f"""
mkfifo {name}.ready
{command} </dev/null >{name}.ready 2>{name}.log &
{name}_pid=$!
read -r {name}_state <{name}.ready || :
rm {name}.ready
if [ "${name}_state" != recording ]; then
    echo {shlex.quote(f"The {name} tracer did not start:")} >&2
    cat {name}.log >&2
    exit 1
fi
"""


def stop_recorder(name: str) -> str:
    """Shell that returns once the tracer has written everything and cleaned up."""
    return f"""
if [ -n "${{{name}_pid:-}}" ]; then
    kill "${name}_pid" 2>/dev/null || :
    wait "${name}_pid" || :
    {name}_pid=
fi
[ -s {name}.log ] || rm -f {name}.log
"""
