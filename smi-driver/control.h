/* SPDX-License-Identifier: GPL-2.0-only */
/* /proc/smidriver/control and rate: who may start what, and when. */
#ifndef SMI_CONTROL_H
#define SMI_CONTROL_H

#include <linux/proc_fs.h>

#include "settings.h"

/* Fixed once the module is loaded. */
extern struct smi_caps smi_caps;

/* All of these may sleep. */

/* Why the last write was refused; empty if it was not. */
void smi_control_last_error(struct smi_error *error);

/* Stops the generator, for a @reason that status will show. */
void smi_control_stop(const char *reason);

/* Refuses to start anything, for @reason, until it is called with NULL. */
void smi_control_block(const char *reason);

/* The files go with @dir. */
int smi_control_init(struct proc_dir_entry *dir);

#endif
