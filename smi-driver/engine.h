/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs one generator at a time on CPU 0. The callers of start and stop take turns. */
#ifndef SMI_ENGINE_H
#define SMI_ENGINE_H

#include "generator.h"
#include "trace.h"

extern const struct smi_generator *const smi_generators[SMI_GENERATORS];

/* This is the state at one moment. Counts are SMI_UNKNOWN where they are unknown. */
struct smi_snapshot {
	bool running;
	const char *stopped_by;		/* NULL while running, and before the first run */
	struct smi_settings settings;	/* of the last run */
	struct smi_progress progress;
	u64 fired;
	u64 sham_fired;
	u64 dropped;
	u64 elapsed_ns;
	u64 smi_count;
	u64 now_ns;
	u64 tsc;
};

/* All of these may sleep. */

/*
 * Replaces the running load with one that has been checked. For `once`, waits for its end.
 * With timing=trace, @trace must last until the load has stopped.
 */
int smi_engine_start(const struct smi_settings *settings, const struct smi_trace *trace,
		     const struct smi_caps *caps, struct smi_error *error);
void smi_engine_stop(const char *reason);
void smi_engine_snapshot(struct smi_snapshot *snapshot);

/* Call this when the hardware counter may have been reset, as by a suspend. */
void smi_engine_rebase_counter(void);

/* Lets a trace that waits for the detector begin, as of @now_ns. Does not sleep. */
void smi_engine_release(u64 now_ns);

void smi_engine_init(void);

#endif
