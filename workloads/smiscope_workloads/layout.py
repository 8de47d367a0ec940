# SPDX-License-Identifier: MIT
"""Says on which CPUs of a machine cyclictest and its background load run."""

from dataclasses import dataclass

from smiscope_core.model import Facts
from smiscope_core.model.cpus import format_cpus, parse_cpus
from smiscope_workloads.base import Site
from smiscope_workloads.cyclictest import Cyclictest


@dataclass(frozen=True)
class Layout:
    measured: set[int]
    loaded: set[int]
    """This is empty if there is no background load."""
    isolated: set[int]

    def describe(self) -> str:
        """Returns a text such as `cyclictest on the isolated CPUs 2-7, and stress-ng on CPU 0`."""
        text = f"cyclictest on {cpus_in_words(self.measured)}"
        if self.measured <= self.isolated:
            text += " (isolated)"
        elif not self.isolated:
            text += " (no CPU is isolated)"
        if not self.loaded:
            return f"{text}, with no background load"
        same = "the same CPUs" if len(self.loaded) > 1 else "the same CPU"
        where = same if self.loaded == self.measured else cpus_in_words(self.loaded)
        return f"{text}, and stress-ng on {where}"


def cpus_in_words(cpus: set[int]) -> str:
    return f"CPU{'s' if len(cpus) > 1 else ''} {format_cpus(cpus)}"


def layout_of(workload: Cyclictest, facts: Facts) -> Layout:
    """Raises SmiscopeError if the machine lacks one of the workload's CPUs."""
    measured, others, _ = workload.placement(Site(facts))
    online = parse_cpus(facts.online_cpus or f"0-{(facts.cpus or 1) - 1}")
    isolated = parse_cpus(facts.isolated_cpus) if facts.isolated_cpus else set()
    loaded = (others or online - isolated) if workload.stress else set()
    return Layout(measured or online, loaded, isolated)
