# SPDX-License-Identifier: MIT
"""Sets up the agent's spinner, which times gaps where the module cannot be had."""

from smiscope.detect.counting import asked_cpus
from smiscope.detect.request import Request
from smiscope.session import Session
from smiscope_core.model import Notice, SmiscopeError
from smiscope_core.model.cpus import format_cpus, parse_cpus

_SURVEY = """sed -n 's/^Cpus_allowed_list:[[:space:]]*/allowed /p' /proc/self/status
echo tickless $(grep -s '^[0-9]' /sys/devices/system/cpu/nohz_full)"""


class NoFreeCpu(SmiscopeError):
    """The spinner cannot run on this machine, but counting may still work."""


def spin_args(
    session: Session, request: Request, taken: set[int]
) -> tuple[tuple[str, ...], list[Notice]]:
    """Returns the arguments of detect.sh, and a warning if they leave out a requested CPU."""
    facts, lines = session.facts, session.shell.run(_SURVEY).text.splitlines()
    lists = {name: _cpus(*cpus) for name, *cpus in map(str.split, lines)}
    online = parse_cpus(facts.online_cpus or "0")
    if not (free := online - taken):
        raise NoFreeCpu("Real-time tasks hold every CPU, so the spinner would never run.")
    usable = free & lists.get("allowed", online) or free
    usual = {max(usable - _cpus(facts.isolated_cpus) - lists["tickless"] or usable)}
    asked = asked_cpus(request.cpus, online) if request.cpus else usual
    chosen, notices = asked & free or usual, []
    if chosen != asked:
        notices.append(
            Notice(
                "cpus-left-out",
                f"Only CPU {format_cpus(chosen)} was watched: a real-time task never leaves CPU "
                f"{format_cpus(asked - free)}, where the spinner would never run.",
                "An SMI that stops every CPU is seen on any of them, so leave that CPU out of "
                "--cpus.",
                blocks_pass=True,
            )
        )
    args = (
        "spin",
        f"--cpus={format_cpus(chosen)}",
        f"--duration={request.duration_ns}ns",
        f"--threshold={request.least_gap_ns}ns",
        # On one CPU, the reader's time is taken from the spinner, so it wakes less often.
        f"--interval={3 if len(free) == 1 else 1}s",
    )
    return args, notices


def _cpus(text: str | None = None) -> set[int]:
    return parse_cpus(text) if text else set()
