# SPDX-License-Identifier: MIT
"""Turns stored runs into tables, figures and reports. docs/api.md describes the public names."""

from smiscope_analysis.api import (
    charts,
    draw,
    effects,
    findings,
    notices,
    reference,
    tables,
    trials,
)
from smiscope_analysis.cluster import cluster_speed
from smiscope_analysis.comparison import Comparison, compare
from smiscope_analysis.literature import published
from smiscope_analysis.report import write_report
from smiscope_analysis.run import Run, load

__all__ = [
    "Comparison",
    "Run",
    "charts",
    "cluster_speed",
    "compare",
    "draw",
    "effects",
    "findings",
    "load",
    "notices",
    "published",
    "reference",
    "tables",
    "trials",
    "write_report",
]
