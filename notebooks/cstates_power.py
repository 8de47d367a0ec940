# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # SMIs against C-states and power
#
# An SMI wakes every CPU, so an idle machine spends less time in its deep C-states. This takes a
# run of the plan `power`, or a turbostat log read by `smiscope import LOG --out RUN`. The emulated
# machine has no C-states and no power meter, so its reference run shows little.

# %%
from IPython.display import display

import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("power")  # The folder of any run.

# %%
run = sa.load(RUN)
for notice in sa.notices(run):
    print("Warning:", notice.text, notice.remedy)

# %%
print("\n\n".join(sa.findings(run, "power")) or "No turbostat data; run the plan `power`.")

# %%
for name in sa.charts(run, "power"):
    sa.draw(run, name)

# %%
for name, table in sa.tables(run, "power").items():
    print(name)
    display(table)
