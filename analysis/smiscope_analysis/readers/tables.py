# SPDX-License-Identifier: MIT
"""The figures that others have published, from results/published."""

import pandas as pd

from smiscope_core.assets import asset
from smiscope_core.model import SmiscopeError


def published_names() -> list[str]:
    return sorted(path.stem for path in asset("results/published").glob("*.csv"))


def published(name: str) -> pd.DataFrame:
    """One published table. Each row names its source."""
    if name not in published_names():
        raise SmiscopeError(
            f"No published table is called {name!r}; use {', '.join(published_names())}."
        )
    return pd.read_csv(asset(f"results/published/{name}.csv"))
