# SPDX-License-Identifier: MIT
"""Chooses the options of the agent's command `sample`."""

from collections.abc import Collection

from smiscope.agent import counter_options
from smiscope_core.model import Facts
from smiscope_core.model.cpus import format_cpus, parse_cpus


def housekeeping_cpus(facts: Facts) -> set[int]:
    online = parse_cpus(facts.online_cpus or "0")
    return online - (parse_cpus(facts.isolated_cpus) if facts.isolated_cpus else set()) or online


def sample_options(facts: Facts, period_ns: int, avoid: Collection[int] = ()) -> list[str]:
    """Keeps the sampler off the CPUs in `avoid` if it can. It never takes an isolated one."""
    usable = housekeeping_cpus(facts)
    cpus = format_cpus(usable - set(avoid) or usable)
    return [f"--cpus={cpus}", f"--period={period_ns}ns", *counter_options(facts)]
