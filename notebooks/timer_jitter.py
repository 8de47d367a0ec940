# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # Timer jitter
#
# Gaps between scheduler ticks (the probe `ticks`) and wake-up latencies (`cyclictest`), with the
# late ones that SMIs caused. A tickless CPU's sleep is not counted as jitter.

# %%
import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("quick")  # The folder of any run.

# %%
run = sa.load(RUN)
sa.show(run, "ticks", "latency")

# %% [markdown]
# ## Each load against the baseline

# %%
effects = sa.effects(run)
effects[effects["metric"].str.match("tick_gap|jiffies|latency")].dropna(axis="columns", how="all")
