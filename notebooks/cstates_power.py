# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # SMIs against C-states and power
#
# An SMI wakes every CPU, so an idle machine spends less time in its deep C-states. This takes a
# run of the plan `power`, or a turbostat log read by `smiscope import LOG --out RUN`. The emulated
# machine has no C-states and no power meter, so its reference run shows little.

# %%
import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("power")  # The folder of any run.

# %%
run = sa.load(RUN)
sa.show(run, "power")

# %% [markdown]
# ## Your own questions
#
# A row for each of turbostat's intervals, with the machine's SMIs in `smis`.

# %%
sa.tables(run, "power").get("power-intervals")
