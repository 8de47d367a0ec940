# SPDX-License-Identifier: MIT
"""Takes a plan to its machines, and fills a run with its trials."""
