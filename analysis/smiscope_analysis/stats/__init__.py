# SPDX-License-Identifier: MIT
"""This package computes estimates and verdicts."""
