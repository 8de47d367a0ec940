# SPDX-License-Identifier: MIT
"""These modules estimate how much SMIs slow a parallel job on many nodes."""
