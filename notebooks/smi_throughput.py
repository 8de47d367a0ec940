# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # SMI count against throughput
#
# Each trial's speed, as a share of its block's baseline, is fitted against the SMIs that
# MSR_SMI_COUNT counted in its timed window. The slope is the cost of one SMI. `loss_per_smm` sets
# the loss against the time in SMM: at 1 the workload loses that time and no more.

# %%
import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("quick")  # The folder of any run.

# %%
run = sa.load(RUN)
sa.show(run, "throughput")

# %% [markdown]
# ## The trials behind the fit

# %%
trials = sa.trials(run)
columns = ["workload", "condition", "block", "metric", "value", "smi_count", "smm_fraction"]
trials.loc[trials["origin"] == "workload", columns]
