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
sa.show(sa.load(RUN), "published", "cluster")

# %% [markdown]
# ## The model, for a job of your own
#
# The share of its speed that a job keeps on 1,000 nodes, each with a 1.5 ms SMI every second, if
# it synchronises every 10 ms.

# %%
sa.cluster_speed(nodes=1_000, pause_s=1.5e-3, period_s=1, step_s=10e-3)

# %% [markdown]
# ## The published tables

# %%
for name in ("network", "compute", "compile", "lmbench", "mpi", "frames", "accounting", "power"):
    display(sa.published(name).drop(columns=["workload", "keys", "metric"]))
