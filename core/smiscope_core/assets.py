# SPDX-License-Identifier: MIT
"""Finds the folders that are not Python, in a checkout or in an installed wheel."""

from pathlib import Path


def asset(name: str) -> Path:
    """Returns the path of `name`, written as in the checkout: `smi-driver`, `results/published`."""
    package = Path(__file__).resolve().parent
    installed = package / "_assets"
    return (installed if installed.is_dir() else package.parents[1]) / name


def read_sources(name: str, *patterns: str) -> dict[str, bytes]:
    """Returns the files of an asset folder that match `patterns`, by their path within it."""
    folder = asset(name)
    paths = sorted({path for pattern in patterns for path in folder.glob(pattern)})
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}
