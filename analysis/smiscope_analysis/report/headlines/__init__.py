# SPDX-License-Identifier: MIT
"""These modules make the first screen of each page on which no one topic has the answer."""
