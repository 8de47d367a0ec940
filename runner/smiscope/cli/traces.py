# SPDX-License-Identifier: MIT
"""Reads a load's trace for the layers that may not call the analysis."""

from pathlib import Path

from smiscope_core.model import PauseTrace


def read_trace(path: Path, name: str) -> PauseTrace:
    # It loads pandas, which most plans do without.
    from smiscope_analysis.stats.detect.trace_doubts import read_trace_with_doubts

    return read_trace_with_doubts(path, name)
