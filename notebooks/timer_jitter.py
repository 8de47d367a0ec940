# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # Timer jitter
#
# Gaps between scheduler ticks (the probe `ticks`) and wake-up latencies (`cyclictest`), with the
# late ones that SMIs caused. A tickless CPU's sleep is not counted as jitter.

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
    "\n\n".join(sa.findings(run, "ticks", "latency"))
    or "No ticks or latencies; run the plan `ticks`."
)

# %%
for name in sa.charts(run, "ticks", "latency"):
    sa.draw(run, name)

# %%
for name, table in sa.tables(run, "ticks", "latency").items():
    print(name)
    display(table)
