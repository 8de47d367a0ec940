/* SPDX-License-Identifier: GPL-2.0-only */
/* A trace is a list of pauses that is played in a loop. This file has its rules. */
#ifndef SMI_TRACE_H
#define SMI_TRACE_H

#include "settings.h"

#define SMI_TRACE_MAX		1000000
#define SMI_TRACE_LINE_MAX	128

struct smi_trace_pause {
	u64 start_ns;
	u64 length_ns:63;	/* of the whole pause, with entering and leaving SMM */
	u64 too_close:1;	/* to a longer one, so that it is left out */
};

struct smi_trace {
	u64 loop_ns;		/* 0 until the list is whole and has passed its checks */
	u32 count;
	u64 longest_ns;
	struct smi_trace_pause *pauses;
};

/*
 * Takes the next line of a list, in lower case. @trace needs room for one more pause, unless it
 * has the most. The line `loop TIME` ends the list, and has it checked whole.
 */
int smi_trace_add_line(struct smi_trace *trace, char *line, const struct smi_caps *caps,
		       struct smi_error *error);

/*
 * The cap on the share of time, for any stretch. A pause runs up a debt and a rest pays it off.
 * The debt may reach that of one pause of the longest length, as a periodic load's may.
 */
static inline u64 smi_debt_of(u64 pause_ns, const struct smi_caps *caps)
{
	return pause_ns * (100 - caps->share);
}

static inline u64 smi_debt_after(u64 debt, u64 rest_ns, const struct smi_caps *caps)
{
	return debt - min(debt, rest_ns * caps->share);
}

#endif
