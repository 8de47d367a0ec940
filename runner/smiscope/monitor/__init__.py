# SPDX-License-Identifier: MIT
"""Counts and times machines' SMIs for months, as Prometheus metrics and in a journal."""
