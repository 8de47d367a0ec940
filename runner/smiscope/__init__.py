# SPDX-License-Identifier: MIT
"""Runs plans on machines and stores what they measure."""

__version__ = "0.1.0"
