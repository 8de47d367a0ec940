/* SPDX-License-Identifier: GPL-2.0-only */
/* Computes when each pause of a trace is due, and its request. Times are CLOCK_MONOTONIC. */
#ifndef SMI_REPLAY_H
#define SMI_REPLAY_H

#include "trace.h"

#define SMI_OVERHEAD_SAMPLES 5

/* This records by how much the last few pauses outlasted their requests. */
struct smi_overhead {
	u64 samples_ns[SMI_OVERHEAD_SAMPLES];
	u32 next;
	bool none;	/* the generator has no overhead, so no sample is taken */
};

struct smi_replay {
	const struct smi_trace *trace;
	const struct smi_caps *caps;
	struct smi_overhead overhead;
	u64 round_ns;		/* when this round of the loop began, modulo 2^64 */
	u32 index;		/* of the next pause */
	u64 debt, rested_from_ns;
	u64 due_ns;
	u64 too_short, too_close, missed;
};

void smi_overhead_add(struct smi_overhead *overhead, u64 request_ns, u64 length_ns);
/* Returns their median, which one of the firmware's own SMIs in the way does not move. */
u64 smi_overhead_ns(const struct smi_overhead *overhead);

/* Starts @offset_ns into the loop at @now_ns. @replay must have its trace, caps and overhead. */
void smi_replay_start(struct smi_replay *replay, u64 offset_ns, u64 now_ns);

/* Call once due_ns has come. Returns the length to ask for, or 0 and a later due_ns. */
u64 smi_replay_take(struct smi_replay *replay, u64 now_ns);

/* Call after the pause: sets due_ns for the next. */
void smi_replay_advance(struct smi_replay *replay, u64 end_ns, u64 request_ns, u64 length_ns);

#endif
