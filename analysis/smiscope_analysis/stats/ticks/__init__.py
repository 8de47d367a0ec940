# SPDX-License-Identifier: MIT
"""This package classifies and counts timer ticks. docs/jitter.md defines the terms."""
