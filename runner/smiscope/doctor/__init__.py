# SPDX-License-Identifier: MIT
"""What works on a machine and how to fix the rest, found without changing anything."""

from smiscope.doctor.checks import run_checks
from smiscope.doctor.survey import DoctorResult, survey

__all__ = ["DoctorResult", "run_checks", "survey"]
