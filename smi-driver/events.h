/* SPDX-License-Identifier: GPL-2.0-only */
/* Records the newest SMIs of this run, and serves /proc/smidriver/events. */
#ifndef SMI_EVENTS_H
#define SMI_EVENTS_H

#include <linux/limits.h>
#include <linux/proc_fs.h>

#define SMI_UNKNOWN U64_MAX

/* Any field may be SMI_UNKNOWN. */
struct smi_event {
	u64 start_ns;	/* CLOCK_MONOTONIC_RAW */
	u64 length_ns;
	u64 count_delta;
	u64 start_tsc;
};

/* Any context. The events that follow a clear are shown only if they are @pauses. */
void smi_events_clear(bool pauses);
void smi_events_add(const struct smi_event *event);
u64 smi_events_added(void);
u64 smi_events_dropped(void);

/* The file is removed with @dir, which must happen before smi_events_exit(). */
int smi_events_init(struct proc_dir_entry *dir);
void smi_events_exit(void);

#endif
