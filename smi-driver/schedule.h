/* SPDX-License-Identifier: GPL-2.0-only */
/* Computes when each SMI of a load is due. Times are CLOCK_MONOTONIC nanoseconds. */
#ifndef SMI_SCHEDULE_H
#define SMI_SCHEDULE_H

#include "settings.h"

struct smi_schedule {
	const struct smi_settings *settings;
	unsigned int share;
	u64 random_state;
	u64 deadline_ns;	/* where this burst belongs, however late it comes */
	u64 due_ns;		/* when to raise the next SMI */
	u64 busy_ns;		/* the measured length of this burst so far */
	u32 done;		/* its SMIs so far; 0 between bursts */
	u64 missed;		/* periods that went without their burst */
};

void smi_schedule_start(struct smi_schedule *schedule, const struct smi_settings *settings,
			unsigned int share, u64 now_ns, u64 wall_ns);

/* Call just before an SMI: gives up the periods that have already gone by. */
void smi_schedule_catch_up(struct smi_schedule *schedule, u64 now_ns);

/* Call after an SMI: sets due_ns for the next. */
void smi_schedule_advance(struct smi_schedule *schedule, u64 end_ns, u64 length_ns);

#endif
