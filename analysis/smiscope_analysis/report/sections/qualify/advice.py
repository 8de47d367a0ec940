# SPDX-License-Identifier: MIT
"""Says what to try after a machine has had spikes, by what caused them."""

import shlex

from smiscope_analysis.stats.smis_probe import Late
from smiscope_analysis.stats.spikes.join import Label
from smiscope_core.model import US
from smiscope_core.model.cpus import format_cpus
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.layout import Layout

_FIRMWARE = (
    "SMIs come from the firmware, and no kernel setting prevents them. Try the vendor's "
    "low-latency BIOS profile. `smiscope detect` times the SMIs exactly and names their causes."
)


def next_steps(test: Cyclictest, layout: Layout, late: Late) -> list[str]:
    """Points at the firmware only if an SMI caused the worst spike."""
    found, steps = late.found, []
    worst_us = int(found.spikes.latency_ns.max(initial=0)) / US
    if found.max_us(Label.SMI) == worst_us >= late.rest_max_us:
        steps.append(_FIRMWARE)
    if command := timerlat_command(test, layout, late):
        what = "that were not SMIs" if found.count(Label.NOT_SMI) else "of unknown cause"
        load = ""
        if layout.loaded:
            stress = [
                "taskset",
                "-c",
                format_cpus(layout.loaded),
                "stress-ng",
                *test.stress_options,
            ]
            load = f", while `{shlex.join(stress)}` runs"
        steps.append(f"To trace the spikes {what}, run `{command}` as root{load}.")
    return steps


def timerlat_command(test: Cyclictest, layout: Layout, late: Late) -> str | None:
    """Returns None unless some spikes were not SMIs, or the worst may not have been.

    rtla stops at the first latency that reaches its threshold, so that is set above those that
    SMIs caused, if the others are longer.
    """
    found = late.found
    smi_us = found.max_us(Label.SMI) or 0
    other_us = max(found.max_us(Label.NOT_SMI) or 0, found.max_us(Label.UNSURE) or 0)
    other_us = max(other_us, late.rest_max_us if late.unlisted else 0)
    if not (found.count(Label.NOT_SMI) or other_us > smi_us):
        return None
    threshold_us = int(max((test.deadline or 0) / US, smi_us if other_us > smi_us else 0)) + 1
    return (
        f"rtla timerlat top --cpus {format_cpus(layout.measured)} --auto {threshold_us} "
        f"--period {test.interval // US} --priority f:{test.priority} --dma-latency 0 "
        f"--duration {test.seconds}s --quiet"
    )
