// SPDX-License-Identifier: GPL-2.0-only
/* Reads and plays a trace, on a machine whose pauses all cost the same to enter and leave. */
#include "replay.h"

/* The clock does not begin at 0, and the first rest is long over. */
#define BOOTED_NS (1000ULL * NSEC_PER_SEC)

static struct smi_error error;
static struct smi_caps caps;
static struct smi_trace_pause pauses[SMI_TRACE_MAX];
static struct smi_trace trace;

const char *trace_error(void) { return error.text; }

int read_trace(char *text, u64 max_duration_ns, u64 max_share)
{
	int err = 0;

	caps = (struct smi_caps) { max_duration_ns, max_share };
	trace = (struct smi_trace) { .pauses = pauses };
	while (text && !err)
		err = smi_trace_add_line(&trace, strsep(&text, "\n"), &caps, &error);
	return err;
}

int play_trace(u64 *played, u64 room, u64 *counts, u64 until_ns, u64 offset_ns, u64 believed_ns,
	       u64 overhead_ns, u64 latency_ns, u64 stall_spread_ns)
{
	struct smi_replay replay = { &trace, &caps };
	u64 now_ns = BOOTED_NS, filled = 0;

	/* A stall has no overhead, but lasts at least until it has reached every CPU. */
	replay.overhead.none = stall_spread_ns;
	for (int i = 0; i < SMI_OVERHEAD_SAMPLES; i++)
		smi_overhead_add(&replay.overhead, 0, believed_ns);
	smi_replay_start(&replay, offset_ns, now_ns);
	while (replay.due_ns < BOOTED_NS + until_ns && filled < room) {
		u64 request_ns, length_ns;

		now_ns = max(now_ns, replay.due_ns) + latency_ns;
		request_ns = smi_replay_take(&replay, now_ns);
		if (!request_ns)
			continue;
		length_ns = max(request_ns + overhead_ns, stall_spread_ns);
		played[filled++] = now_ns - BOOTED_NS;
		played[filled++] = length_ns;
		now_ns += length_ns;
		smi_replay_advance(&replay, now_ns, request_ns, length_ns);
	}
	counts[0] = replay.too_short;
	counts[1] = replay.too_close;
	counts[2] = replay.missed;
	return filled;
}
