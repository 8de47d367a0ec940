# SPDX-License-Identifier: MIT
"""What every kind of load shares."""

from pydantic import BeforeValidator

from smiscope_core.model.times import SECOND, US

# These mirror smi-driver/settings.c.
LONGEST_NS = 64 * SECOND
HIGHEST_PERCENT = 99
CLOSEST_NS = 100 * US

Lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
