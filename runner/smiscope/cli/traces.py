# SPDX-License-Identifier: MIT
"""Reads a load's trace for the layers that may not call the analysis."""

from pathlib import Path

from smiscope_core.model import Trace


def read_trace(path: Path, name: str) -> Trace:
    from smiscope_analysis.readers import traces  # It loads pandas, which most plans do without.

    return traces.read_trace(path, name)
