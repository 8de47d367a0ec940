# SPDX-License-Identifier: MIT
"""This package tells which latency spikes were SMIs, as docs/spikes.md describes."""
