/* SPDX-License-Identifier: GPL-2.0-only */
/* The gap detector, as the rest of the module sees it. */
#ifndef SMI_DETECTOR_H
#define SMI_DETECTOR_H

#include <linux/types.h>

struct proc_dir_entry;

/* Process context. The counter must be usable from init until after exit. */
int smi_detector_init(struct proc_dir_entry *dir);
void smi_detector_exit(void);
void smi_detector_stop(void);

/*
 * A generator's timer is due at @due_ns (CLOCK_MONOTONIC; 0 for never), on CPU 0
 * or on all of them. Watchers there let interrupts in at that time. Any context.
 */
void smi_detector_expect(u64 due_ns, bool all_cpus);

/*
 * A generator has just held this CPU, which no watcher can see, as it happens
 * between windows. Interrupts must have been off since before @start_tsc.
 */
void smi_detector_note(u64 start_tsc, u64 end_tsc, u32 count_delta);

#endif
