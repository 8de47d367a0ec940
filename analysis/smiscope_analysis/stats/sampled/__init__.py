# SPDX-License-Identifier: MIT
"""Works out the SMIs' times, lengths and sources from the sampler's output."""

from smiscope_analysis.stats.sampled.smm_time import CONFIDENCE, TimeInSmm, time_in_smm
from smiscope_analysis.stats.sampled.sources import sampled_timeline

__all__ = ["CONFIDENCE", "TimeInSmm", "sampled_timeline", "time_in_smm"]
