# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # Kernel comparison
#
# Give one run with several targets, such as `smiscope run ticks --target vm --target vm:kernel=rt`,
# or two runs: `OTHER` is then judged against `RUN`.

# %%
import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("ticks")  # The folder of any run.
OTHER = None  # The folder of a second run.

# %%
if OTHER is None:
    sa.show(sa.load(RUN), "targets", "setup")
else:
    sa.show(sa.compare(RUN, OTHER))
