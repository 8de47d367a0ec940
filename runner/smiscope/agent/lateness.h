/* SPDX-License-Identifier: MIT */
/* Turns a timer's readings of the SMI counter into windows, lengths and the time in SMM. */
#ifndef LATENESS_H
#define LATENESS_H

#include "common.h"

#define UNTIMED		(-1L)

struct reading {
	u64 time_ns;
	long late_ns;	/* This is the time since it was due, or UNTIMED. */
	u32 smis;	/* This is the counter's value. */
};

/* smiscope_core/model/sampling.py describes these. */
struct sample_totals {
	u64 smi_count, samples, watched_ns, noise_ns, smm_ns, chance_ns, hidden_ns;
	u64 smi_max_ns, other_max_ns;
};

/*
 * Prints a line for each window in which the counter moved, and returns the totals so far. The
 * first reading is the last of the call before. Those two are untimed, and the rest are samples
 * that were due @period_ns apart. The timer may have begun up to @max_delay_ns after they suppose.
 */
struct sample_totals account_readings(struct reading *readings, int count, u64 period_ns,
				      u64 max_delay_ns);

#endif
