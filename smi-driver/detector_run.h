/* SPDX-License-Identifier: GPL-2.0-only */
/* The detector's current or last run, which its two /proc files share. */
#ifndef SMI_DETECTOR_RUN_H
#define SMI_DETECTOR_RUN_H

#include <linux/cpumask.h>
#include <linux/mutex.h>
#include <linux/seq_file.h>

#include "detector_watch.h"

struct smi_detector_run {
	struct smi_watch_settings settings;
	struct cpumask cpus;
	u64 number;		/* counts the starts since loading */
	u64 started_ns, end_ns;	/* CLOCK_MONOTONIC */
	long interval_jiffies;	/* between the reader's wakings */
	unsigned int batch;	/* gaps are held back until a CPU has this many */
	unsigned int count;
	struct smi_watcher **watchers;
};

/* The lock guards the run, and is held for both functions. */
extern struct mutex smi_detector_lock;
extern struct smi_detector_run smi_detector_run;
extern wait_queue_head_t smi_detector_news;

/* Also ends a run that is past its time because a watcher is kept from its CPU. */
bool smi_detector_is_running(void);
/* Prints each total as its key, @between, its value, @after. */
void smi_detector_show_totals(struct seq_file *out, bool running, const char *between, char after);

struct proc_dir_entry *smi_detector_create_gaps(struct proc_dir_entry *dir);

#endif
