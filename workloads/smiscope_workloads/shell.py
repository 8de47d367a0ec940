# SPDX-License-Identifier: MIT
"""Pieces of POSIX shell that several jobs share."""


def between_lines(command: str, begin: str, end: str) -> str:
    """Runs `command`, timing it from one line of its standard error to another.

    `begin` and `end` are shell patterns. Only builtins run in between, so the window opens and
    closes promptly. Both outputs and the exit status are passed on.
    """
    return f"""\
{{ {{ {command} 2>&1 >&3 3>&- && echo "exit status 0" || echo "exit status $?"; }} | (
    while IFS= read -r line; do
        case $line in
        {begin}) window_begin ;;
        {end}) window_end ;;
        *"exit status "[0-9]*) status=${{line##* }}; line=${{line%exit status *}} ;;
        esac
        [ -z "$line" ] || printf '%s\\n' "$line" >&2
    done
    exit "${{status:-1}}"
); }} 3>&1"""
