# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # Our figures beside the published ones
#
# Wherever the run repeats a published experiment, both figures are shown. A run of the plan `mpi`
# also gets the model of many nodes.

# %%
from IPython.display import display

import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("mpi")  # The folder of any run.

# %%
run = sa.load(RUN)
for notice in sa.notices(run):
    print("Warning:", notice.text, notice.remedy)

# %%
names = sa.charts(run, "published", "cluster")
if not names:
    print("The run repeats no published experiment; try the plan `paper`.")
for name in names:
    sa.draw(run, name)

# %%
for name, table in sa.tables(run, "published").items():
    print(name)
    display(table)

# %% [markdown]
# ## The published tables

# %%
for name in ("network", "compute", "compile", "lmbench", "mpi", "frames", "accounting", "power"):
    display(sa.published(name).drop(columns=["workload", "keys", "metric"]))
