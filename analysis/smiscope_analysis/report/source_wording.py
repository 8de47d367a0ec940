# SPDX-License-Identifier: MIT
"""Sources and causes in words."""

from smiscope_analysis.stats.detect.causes import Cause
from smiscope_analysis.stats.sources import Source
from smiscope_analysis.text import counted, span


def timing(source: Source) -> str:
    if source.period_us is None:
        return "irregular"
    each = f"{source.burst} in a burst " if (source.burst or 1) > 1 else ""
    return f"{each}every {span(source.period_us)}"


def source_in_words(source: Source, noun: str) -> str:
    """`156 SMIs of 180 us, every 64 ms`."""
    longest = f" (up to {span(source.max_us)})" * (source.max_us > 1.02 * source.p50_us)
    return f"{counted(source.count, noun)} of {span(source.p50_us)}{longest}, {timing(source)}"


def cause_in_words(cause: Cause) -> str:
    """`412 SMIs, up to 1.1 ms: EFI SetVariable, by fwupd`."""
    what = f"the driver {cause.what}" if cause.kind == "driver" else cause.what
    who = cause.process or "an unknown process"
    who += " (possibly by chance)" if cause.possibly_by_chance else ""
    return f"{counted(cause.count, 'SMI')}, up to {span(cause.max_us)}: {what}, by {who}"
