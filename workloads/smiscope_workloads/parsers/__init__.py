# SPDX-License-Identifier: MIT
"""One parser for each tool's output, shared by `run` and `import`.

Each module has `SIGNATURE`, a pattern that only its tool prints, and `parse(text) -> Reading`,
which raises SmiscopeError if the text holds no whole result.
"""
