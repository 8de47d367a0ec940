# SPDX-License-Identifier: MIT
"""The emulated PC: QEMU's q35 board with real SMM, built from Debian 13 into the cache."""
