# SPDX-License-Identifier: MIT
"""The raw files of EPA-RIMM's work, which docs/runs.md describes."""

BINS = "bins.csv"
"""A row for each SMI: its phase, Tasks and bytes, and the time of the whole and of each step."""
STEPS = ("entry", "copy", "verify", "decrypt", "hash", "walk", "encrypt", "sign")
BIN_COLUMNS = ("phase", "tasks", "bytes", "length_ns", *(f"{step}_ns" for step in STEPS))
INSPECTOR = "inspector.txt"
"""`key: value` lines: the processor's instructions, and the cost model that packed the Bins."""
CHECKS = "checks.csv"
CHECK_COLUMNS = ("check", "tasks", "bytes", "outcome")
TASKS = "tasks.csv"
TASK_COLUMNS = ("check", "address", "bytes", "sha256")
ALERTS = "alerts.csv"
ALERT_COLUMNS = ("check", "kind", "address", "symbol", "bytes", "exact", "sightings")
