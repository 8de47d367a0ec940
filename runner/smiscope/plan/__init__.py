# SPDX-License-Identifier: MIT
"""This package reads plan files, and puts their trials in order."""

from smiscope.plan.reading import builtin_plans, read_plan
from smiscope.plan.schedule import make_schedule
from smiscope.plan.schema import Plan

__all__ = ["Plan", "builtin_plans", "make_schedule", "read_plan"]
