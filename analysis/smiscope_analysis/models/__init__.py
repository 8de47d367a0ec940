# SPDX-License-Identifier: MIT
"""This module has predictions, as plain functions of numbers."""
