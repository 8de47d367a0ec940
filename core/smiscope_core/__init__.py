# SPDX-License-Identifier: MIT
"""This package has the data that all of smiscope shares, and stores it on disk."""

__version__ = "0.1.0"
