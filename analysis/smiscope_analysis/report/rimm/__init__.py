# SPDX-License-Identifier: MIT
"""This package writes the pages of `rimm simulate`."""
