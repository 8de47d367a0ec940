# %% [markdown]
# <!-- SPDX-License-Identifier: MIT -->
# # Kernel comparison
#
# Give one run with several targets, such as `smiscope run ticks --target vm --target vm:kernel=rt`,
# or two runs: `OTHER` is then judged against `RUN`.

# %%
from IPython.display import display

import smiscope_analysis as sa

# %% tags=["parameters"]
RUN = sa.reference("ticks")  # The folder of any run.
OTHER = None  # The folder of a second run.

# %%
run = sa.load(RUN)
for notice in sa.notices(run):
    print("Warning:", notice.text, notice.remedy)

# %%
source = run if OTHER is None else sa.compare(run, OTHER)
topics = ("targets", "setup") if OTHER is None else ()
for notice in () if OTHER is None else sa.notices(source):
    print("Warning:", notice.text, notice.remedy)

# %%
print("\n\n".join(sa.findings(source, *topics)) or "One target; set OTHER to a second run.")

# %%
for name in sa.charts(source, *topics):
    sa.draw(source, name)

# %%
for name, table in sa.tables(source, *topics).items():
    print(name)
    display(table)
