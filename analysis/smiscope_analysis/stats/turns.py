# SPDX-License-Identifier: MIT
"""Emulated CPUs on the exact clock take turns, so any time that one measures may hold the others'.

Such a time is only an upper bound. It can show that a limit was kept, and not that it was broken.
"""

from smiscope_analysis.readers.run import Run
from smiscope_core.model import Notice

TURNS_REMEDY = "Use one emulated CPU, or add `clock=real` to the target."


def turns_notice(text: str) -> Notice:
    return Notice("emulated-cpus-take-turns", text, TURNS_REMEDY)


def cpus_take_turns(run: Run, target: str) -> bool:
    machines = (run.facts(name) for name in (target, run.manifest.injectors.get(target, target)))
    return any(facts.clock == "exact" and (facts.cpus or 1) > 1 for facts in machines)
