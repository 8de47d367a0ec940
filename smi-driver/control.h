/* SPDX-License-Identifier: GPL-2.0-only */
/* /proc/smidriver/control and rate: who may start what, and when. */
#ifndef SMI_CONTROL_H
#define SMI_CONTROL_H

#include <linux/proc_fs.h>

#include "trace.h"

/* Fixed once the module is loaded. */
extern struct smi_caps smi_caps;

/* All of these may sleep. */

/* Copies the reason why the last write was refused, which is empty if it was not. */
void smi_control_last_error(struct smi_error *error);

/* Records the result of a write. An empty @error means that it was accepted. */
void smi_control_set_error(const struct smi_error *error);

/* Keeps a checked list for timing=trace. Unless it refuses, it takes over the pauses. */
int smi_control_set_trace(const struct smi_trace *trace, struct smi_error *error);

/* Returns the stored trace without its pauses, or all zeros if there is none. */
struct smi_trace smi_control_trace(void);

/* Stops the generator, for a @reason that status will show. */
void smi_control_stop(const char *reason);

/* Returns the number of the load that was started last. */
unsigned long smi_control_run_number(void);

/* Stops the load of that @number, unless another has replaced it. */
void smi_control_stop_run(unsigned long number, const char *reason);

/* Refuses to start anything, for @reason, until it is called with NULL. */
void smi_control_block(const char *reason);

/* The files are removed with @dir. */
int smi_control_init(struct proc_dir_entry *dir);
void smi_control_exit(void);

#endif
