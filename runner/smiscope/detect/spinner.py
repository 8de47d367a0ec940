# SPDX-License-Identifier: MIT
"""Sets up the agent's spinner, which times gaps where the module cannot be had."""

from smiscope import agent
from smiscope.detect.counting import asked_cpus
from smiscope.detect.request import Request
from smiscope.detect.streaming import detect_script
from smiscope.session import Session
from smiscope.session.realtime import taken_cpus
from smiscope_core.model import Notice, SmiscopeError, last_lines
from smiscope_core.model.cpus import format_cpus, parse_cpus

_SURVEY = """unpack_agent
sed -n 's/^Cpus_allowed_list:[[:space:]]*/allowed /p' /proc/self/status
echo tickless $(grep -s '^[0-9]' /sys/devices/system/cpu/nohz_full)"""


class CannotSpin(SmiscopeError):
    """The spinner cannot run on this machine."""


class NoFreeCpu(CannotSpin):
    """The agent runs, so counting may still work."""


def by_spinner(session: Session, request: Request) -> tuple[str, list[Notice]]:
    """The script that prints the gaps, and a warning if it leaves out a CPU that was asked for."""
    facts = session.facts
    done = session.shell.run(f"{agent.prelude()}\n{_SURVEY}", check=False)
    if done.status:
        raise CannotSpin(last_lines(done.stderr, 1))
    lists = {words[0]: _cpus(*words[1:]) for words in map(str.split, done.text.splitlines())}
    online = parse_cpus(facts.online_cpus or "0")
    free = online - taken_cpus(session)
    if not free:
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
    # On one CPU, the reader's time is taken from the spinner.
    arguments = (
        "spin",
        f"--cpus={format_cpus(chosen)}",
        f"--duration={request.duration_ns}ns",
        f"--threshold={request.least_gap_ns}ns",
        f"--interval={3 if len(free) == 1 else 1}s",
    )
    return detect_script(session, request, arguments), notices


def _cpus(text: str | None = None) -> set[int]:
    return parse_cpus(text) if text else set()
