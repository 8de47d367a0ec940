/* SPDX-License-Identifier: GPL-2.0-only */
/* Defines the interface between the engine and a source of pauses. */
#ifndef SMI_GENERATOR_H
#define SMI_GENERATOR_H

#include "events.h"
#include "settings.h"

/* This holds what a run has delivered, and when its generator is next to be called. */
struct smi_progress {
	u64 smm_ns;
	u64 missed;
	u64 too_short;
	u64 too_close;
	u64 overhead_ns;
	u64 stall_declined;
	u64 stall_spread_max_ns;
	u64 due_ns;	/* CLOCK_MONOTONIC */
};

/*
 * The two checks may sleep, and change nothing. The rest run on CPU 0 with interrupts
 * off; those that return text return NULL, or the reason to stop.
 */
struct smi_generator {
	/* Checks that it can work on this machine. */
	int (*check_machine)(struct smi_error *error);
	/* Checks that it can then give this load. This one is optional. */
	int (*check_settings)(const struct smi_settings *settings, struct smi_error *error);

	/* Either one pause now, which fills all of @event but start_ns ... */
	const char *(*fire)(const struct smi_settings *settings, struct smi_event *event,
			    struct smi_progress *progress);
	/* This is set if starting a pause takes its time out of the request, and adds none. */
	bool no_overhead;

	/* ... or a timer of its own, in which case poll() adds the events. */
	int (*arm)(const struct smi_settings *settings, struct smi_error *error);
	const char *(*poll)(struct smi_progress *progress);
	void (*disarm)(struct smi_progress *progress);
};

extern const struct smi_generator smi_delay_generator;
extern const struct smi_generator smi_blackbox_generator;
extern const struct smi_generator smi_chipset_generator;
extern const struct smi_generator smi_stall_generator;
extern const struct smi_generator smi_integrity_generator;
extern const struct smi_generator smi_sham_generator;
extern const struct smi_generator smi_chipset_sham_generator;

#endif
