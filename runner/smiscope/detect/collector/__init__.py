# SPDX-License-Identifier: MIT
"""The collector is `detect` as one shell file, for machines that smiscope cannot reach."""
