# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # The report
#
# Every finding and figure of a run's report, to take apart or to redraw.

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
print("\n\n".join(sa.findings(run)) or "The run has no findings.")

# %%
for name in sa.charts(run):
    sa.draw(run, name)

# %% [markdown]
# ## The data
#
# `sa.draw(run, name, ax)` draws any of these figures on axes of your own.

# %%
display(sa.effects(run))

# %%
display(sa.trials(run))
