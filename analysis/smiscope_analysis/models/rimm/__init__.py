# SPDX-License-Identifier: MIT
"""These are the models of RIMM-SIM: EPA-RIMM's queue, and how soon it sees a change."""
