# SPDX-License-Identifier: MIT
"""Turns stored runs into tables, figures and reports. docs/api.md describes the public names."""

# ruff: noqa: F405
from importlib import import_module
from typing import TYPE_CHECKING, Any

from smiscope_analysis.readers.run import Run, load

if TYPE_CHECKING:
    from smiscope_analysis.api import *  # noqa: F403

__all__ = [
    "Comparison",
    "Explanation",
    "Run",
    "charts",
    "cluster_speed",
    "compare",
    "draw",
    "effects",
    "explain",
    "explanation",
    "findings",
    "limits",
    "load",
    "notices",
    "pauses",
    "published",
    "read_ticks",
    "reference",
    "samples",
    "show",
    "speeds",
    "tables",
    "tick_intervals",
    "trials",
    "write_report",
]


def __getattr__(name: str) -> Any:
    """Loads pandas and matplotlib on first use, since the importers need neither."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api"), name)


def __dir__() -> list[str]:
    return __all__
