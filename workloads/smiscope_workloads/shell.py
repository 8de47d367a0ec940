# SPDX-License-Identifier: MIT
"""These are pieces of POSIX shell that several jobs share."""

import shlex
from typing import Literal


def between_lines(command: str, begin: str, end: str = "") -> str:
    """Runs `command`, timing it from one line of its standard error to another.

    `begin` and `end` are shell patterns; without `end`, the window lasts to the job's end. Outputs
    and status are passed on. Builtins read the lines, at real-time priority: on a busy CPU an
    ordinary reader may wait several milliseconds for the command's time slice to end.
    """
    closing = f"{end}) window_end ;;" if end else ""
    return f"""\
({_schedule("--fifo", 1)}
{{
    {_schedule("--other", 0)}
    {command} 2>&1 >&3 3>&- && echo "exit status 0" || echo "exit status $?"
}} | (
    while IFS= read -r line; do
        case $line in
        {begin}) window_begin ;;
        {closing}
        *"exit status "[0-9]*) status=${{line##* }}; line=${{line%exit status *}} ;;
        esac
        [ -z "$line" ] || printf '%s\\n' "$line" >&2
    done
    exit "${{status:-1}}"
)) 3>&1"""


def _schedule(policy: str, priority: int) -> str:
    """Sets the policy of the subshell that runs it. A cgroup may forbid real-time tasks."""
    return f'read -r _pid _ </proc/self/stat; chrt {policy} -p {priority} "$_pid" 2>/dev/null || :'


def private_shell(script: str) -> str:
    """Runs a user's script in a shell of its own, whose arguments in `ps` do not show it."""
    run = 'eval "unset SMISCOPE_SCRIPT; $SMISCOPE_SCRIPT"'
    return f"SMISCOPE_SCRIPT={shlex.quote(script)} sh -c {shlex.quote(run)}"


def steps(*commands: str) -> str:
    """Runs the commands in order and stops at the first that fails, with or without `set -e`."""
    return " &&\n".join(f"{{ {command}\n}}" for command in commands if command)


def fail(message: str) -> str:
    """Ends the script with a message for the user."""
    return f"{{ printf '%s\\n' {shlex.quote(message)} >&2; exit 1; }}"


def count_of(count: int | Literal["all"]) -> str:
    """Returns a shell word for a number of workers, where `all` is one for each CPU."""
    return '"$(nproc)"' if count == "all" else str(count)
