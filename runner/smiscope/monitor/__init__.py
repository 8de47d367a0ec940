# SPDX-License-Identifier: MIT
"""Counts machines' SMIs for months, as Prometheus metrics."""
