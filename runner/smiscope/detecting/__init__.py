# SPDX-License-Identifier: MIT
"""Measures the SMIs that machines take by themselves, and stores the raw output as a run."""

from smiscope.detecting.measuring import create_run, measure, measure_all
from smiscope.detecting.request import Progress, Request, Supervisor

__all__ = ["Progress", "Request", "Supervisor", "create_run", "measure", "measure_all"]
