# SPDX-License-Identifier: MIT
"""Turns stored runs into tables, figures and reports. docs/api.md describes the public names."""

from smiscope_analysis.run import Run, load

__all__ = ["Run", "load"]
