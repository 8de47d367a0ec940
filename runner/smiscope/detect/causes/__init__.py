# SPDX-License-Identifier: MIT
"""Traces the kernel's calls to the firmware, and keeps those in which the SMI counter moved."""
