# SPDX-License-Identifier: MIT
"""Runs an MPI job on SimGrid's simulated nodes, each paused by a trace."""
