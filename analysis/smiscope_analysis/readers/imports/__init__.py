# SPDX-License-Identifier: MIT
"""These modules import other tools' logs: `files` reads them, and `runs` stores them as a run."""
