# SPDX-License-Identifier: MIT
"""Reads the traces of the probes `ticks` and `ticks-ftrace`."""
