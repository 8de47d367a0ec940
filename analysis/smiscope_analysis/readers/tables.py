# SPDX-License-Identifier: MIT
"""Reads tables: those among a trial's raw files, and those that others have published."""

from typing import Any

import pandas as pd

from smiscope_core.assets import asset
from smiscope_core.model import SmiscopeError
from smiscope_core.raw_files import RawFiles


def read_table(raw: RawFiles, name: str, **options: Any) -> pd.DataFrame:
    """Reads a raw file with the options of `pandas.read_csv`, or raises SmiscopeError."""
    try:
        table: pd.DataFrame = pd.read_csv(raw.path(name), **options)
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise damaged_file(raw, name, error) from error
    return table


def damaged_file(raw: RawFiles, name: str, error: Exception) -> SmiscopeError:
    return SmiscopeError(
        f"{raw.path(name)} is damaged ({error}). Restore it from a copy, or measure again."
    )


def published_names() -> list[str]:
    return sorted(path.stem for path in asset("results/published").glob("*.csv"))


def published(name: str) -> pd.DataFrame:
    """Returns one published table. Each row names its source."""
    if name not in published_names():
        raise SmiscopeError(
            f"No published table is called {name!r}; use {', '.join(published_names())}."
        )
    return pd.read_csv(asset(f"results/published/{name}.csv"))
