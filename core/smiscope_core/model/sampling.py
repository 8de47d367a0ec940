# SPDX-License-Identifier: MIT
"""This is the format of the sampler's output, which the agent's command `sample` writes.

After the header, each line is a window between two readings in which the SMI counter moved:

    start_ns, end_ns   Its SMIs lie wholly within these times, on CLOCK_MONOTONIC.
    smis               The counter rose by this much.
    late_ns            The sample at `end_ns` was this much later than the timer's noise allows.
                       It is 0 for a sample that was on time, and -1 if none was due.
    min_ns             The SMIs took at least this long together. It is `late_ns`, or less if
                       something else may well have delayed the sample.

A line that begins with `#` has the running totals as `key=value` words. It accounts for all the
lines before it, and for all the time until `started_ns` + `elapsed_ns`:

    state              `running`, `stopped`, or `aborted` after a suspend or the loss of its CPU.
    cpus               This is the one CPU that is sampled.
    counter, perf_errno, smi_count    These are as in the spinner's totals.
    timer              `perf` samples inside an interrupt, `thread` wakes a thread, and without
                       a counter there is `none`.
    period_ns          No two samples are due further apart than this.
    watched_ns, samples   The timer ran for this long, and gave this many samples.
    noise_ns           This is the noise that `late_ns` leaves out, beyond the usual lateness. An
                       SMI seems to be about this much shorter than it is.
    smm_ns             This is the estimate of the time in SMM. Chance can make it fall a little.
    chance_ns          This much has been taken off it, for samples that were late by coincidence.
    hidden_ns          The noise, with the usual lateness, may hide this much more.
    smi_max_ns         The longest SMI took at least this long. It can fall, as later samples may
                       show that the machine stalls by itself, and it then overrules a `min_ns`.
    other_max_ns       Of the samples that met no SMI, the latest was this late.
    unix_offset_ns     This is CLOCK_REALTIME minus CLOCK_MONOTONIC. When the clock is stepped,
                       there are totals from just before and just after the step.
"""

from smiscope_core.model.times import MS, US

SMIS = "smis.txt"
SMIS_PROBE, SMIS_ERRORS, SMIS_CLOCKS = "smis", "smis-errors.txt", "smis-clocks.txt"
"""This probe runs the sampler in a plan. Its last file has answers of the agent's `clock`."""
CPU_TIMES = "cpu-times-{edge}.txt"
"""The probe copies the CPUs' lines of /proc/stat there, at the `begin` and the `end`."""
SMIS_HEADER = "start_ns end_ns smis late_ns min_ns"
UNTIMED = -1
"""This is the `late_ns` of a window that no timed sample ended."""
PERIOD_SHARES = (0.975, 0.999)
"""Each round of samples has a period between these shares of `period_ns`."""
DEFAULT_PERIOD_NS = MS
PERIOD_NS = (50 * US, 100 * MS)
"""These are the shortest and the longest sampling period that may be asked for."""
