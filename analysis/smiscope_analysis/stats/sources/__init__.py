# SPDX-License-Identifier: MIT
"""This package splits pauses into periodic sources and an irregular remainder."""

from smiscope_analysis.stats.sources.split import Source, Split, split

__all__ = ["Source", "Split", "split"]
