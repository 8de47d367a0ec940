# SPDX-License-Identifier: MIT
"""This package computes the figures and the verdict of `smiscope detect`."""
