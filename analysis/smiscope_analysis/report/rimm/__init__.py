# SPDX-License-Identifier: MIT
"""The pages of `rimm simulate`."""
