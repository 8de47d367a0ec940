# SPDX-License-Identifier: MIT
"""Finds what works on a machine and how to fix the rest, without changing anything."""

from smiscope.doctor.checks import run_checks
from smiscope.doctor.survey import DoctorResult, survey

__all__ = ["DoctorResult", "run_checks", "survey"]
