# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # The report
#
# Every finding and figure of a run's report, to take apart or to redraw.

# %%
import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("quick")  # The folder of any run.

# %%
run = sa.load(RUN)
sa.show(run)

# %% [markdown]
# ## Redrawing
#
# `sa.draw(run, name, ax)` draws any figure above on axes of your own, or on new ones.

# %%
for name in list(sa.charts(run))[:1]:
    sa.draw(run, name).set_title("A title of your own", loc="left", pad=17)

# %% [markdown]
# ## The data

# %%
sa.effects(run)

# %%
sa.trials(run)
