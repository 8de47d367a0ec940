# SPDX-License-Identifier: MIT
"""Explains a real program's spikes in the VM, and checks them against the injector's own record."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import smiscope_analysis as sa
from support.detections import detect_on

SMIS = "generator=delay period=64ms duration=200us"
OVER_US = 150


def record(guest, folder):
    """Returns the server's events, with a column that says which of them met an injected SMI."""
    source = Path(__file__).with_name("server.c").read_text()
    guest.shell.run(f"gcc -O2 -o /tmp/server -x c - <<'END'\n{source}END", private=True)
    during = "cd /tmp; ./server 204000 3200 > events.csv; cat /proc/smidriver/events > injected.txt"
    detect_on(guest, folder, "32s", SMIS, passive=True, during=during)
    events, injected = (
        io.StringIO(guest.shell.run(f"cat /tmp/{name}").text)
        for name in ("events.csv", "injected.txt")
    )
    table, smis = pd.read_csv(events), pd.read_csv(injected, sep=r"\s+", comment="#")
    middles_ns = (smis["start_ns"] + smis["length_ns"] // 2).to_numpy()
    ends_ns = table["raw_ns"] + table["latency_ns"]
    table["met"] = middles_ns.searchsorted(ends_ns) > middles_ns.searchsorted(table["raw_ns"])
    return table


def explain(table, folder):
    table[["start", "latency_ns"]].to_csv(folder / "events.csv", index=False)
    return sa.explain(folder / "events.csv", smis=folder / "run", over=f"{OVER_US}us")


@pytest.mark.vm
@pytest.mark.full
def test_smis_are_told_from_stalls_of_the_same_length(vm, tmp_path):
    table = record(vm(), tmp_path)
    spikes = explain(table, tmp_path).spikes
    met = table["met"].to_numpy()[spikes["line"] - 2]
    right = spikes["label"] == np.where(met, "smi", "not_smi")
    print(f"{right.sum()} of {len(right)} are right, and {met.sum()} were SMIs")
    assert min(met.sum(), (~met).sum()) > 400
    assert right.mean() >= 0.99

    # The same spikes at random times have nothing to do with the SMIs.
    for seed in range(5):
        rng, starts_ns = np.random.default_rng(seed), table["start"]
        unrelated = table.assign(start=rng.integers(starts_ns.min(), starts_ns.max(), len(table)))
        found = explain(unrelated, tmp_path).summary()
        print(found["by_smi"], "are blamed, and chance allows", found["by_chance"])
        assert found["by_smi"] <= found["by_chance"] < 0.05 * found["spikes"]
