# SPDX-License-Identifier: MIT
"""Reads what EPA-RIMM's managers left in a trial."""

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.tables import read_table
from smiscope_core.model import SmiscopeError, parse_status
from smiscope_core.model.rimm import BIN_COLUMNS, BINS, INSPECTOR, STEPS
from smiscope_core.raw_files import RawFiles
from smiscope_core.rimm.tasks import CostModel


def rimm_files(run: Run) -> RawFiles:
    if run.kind != "rimm" or not run.finished:
        why = " ".join(run.damaged.values())
        raise SmiscopeError(
            f"{run.store.folder} is no whole run of `smiscope rimm check` or `bench`. {why}".strip()
        )
    return run.finished[0].raw


def read_rimm_table(raw: RawFiles, name: str, columns: tuple[str, ...]) -> pd.DataFrame:
    texts = dict.fromkeys({"check", "address", "symbol"} & set(columns), str)
    return read_table(raw, name, usecols=columns, dtype=texts, keep_default_na=False, na_values="")


def read_bins(raw: RawFiles) -> pd.DataFrame:
    """Returns the Bins with `exit_ns`, the part of each SMI that is in no step of the Inspector."""
    bins = read_rimm_table(raw, BINS, BIN_COLUMNS)
    return bins.assign(exit_ns=bins["length_ns"] - bins[[f"{s}_ns" for s in STEPS]].sum(axis=1))


def inspector_info(run: Run) -> dict[str, str]:
    return parse_status(rimm_files(run).text(INSPECTOR))


def costs_of(run: Run) -> CostModel:
    about = inspector_info(run)
    return CostModel(
        float(about["per_byte_ns"]), int(about["per_task_ns"]), int(about["per_bin_ns"])
    )
