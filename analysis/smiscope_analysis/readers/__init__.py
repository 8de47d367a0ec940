# SPDX-License-Identifier: MIT
"""These modules turn raw files into typed data."""
