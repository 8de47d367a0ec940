# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # SMI count against throughput
#
# Each trial's speed, as a share of its block's baseline, is fitted against the SMIs that
# MSR_SMI_COUNT counted in its timed window. The slope is the cost of one SMI. `loss_per_smm` sets
# the loss against the time in SMM: at 1 the workload loses that time and no more.

# %%
from IPython.display import display

import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("quick")  # The folder of any run.

# %%
run = sa.load(RUN)
for notice in sa.notices(run):
    print("Warning:", notice.text, notice.remedy)

# %%
print(
    "\n\n".join(sa.findings(run, "throughput")) or "No workload with a speed; run the plan `quick`."
)

# %%
for name in sa.charts(run, "throughput"):
    sa.draw(run, name)

# %%
for name, table in sa.tables(run, "throughput").items():
    print(name)
    display(table)

# %% [markdown]
# ## The trials behind the fit

# %%
trials = sa.trials(run)
columns = ["workload", "condition", "block", "metric", "value", "smi_count", "smm_fraction"]
display(trials.loc[trials["origin"] == "workload", columns])
