# SPDX-License-Identifier: MIT
"""This package makes findings, tables and figures, and the pages that hold them."""
