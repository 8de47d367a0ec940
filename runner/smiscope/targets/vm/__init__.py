# SPDX-License-Identifier: MIT
"""This package builds and runs the emulated PC, which is QEMU's q35 board with real SMM."""
