# SPDX-License-Identifier: MIT
"""These modules read what `smiscope detect` stored."""
