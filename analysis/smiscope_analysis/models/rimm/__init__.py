# SPDX-License-Identifier: MIT
"""RIMM-SIM: models of EPA-RIMM's queue, and of how soon it sees a change."""
