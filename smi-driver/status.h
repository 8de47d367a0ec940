/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SMI_STATUS_H
#define SMI_STATUS_H

#include <linux/proc_fs.h>

/* Creates /proc/smidriver/status, which goes with @dir. */
int smi_status_init(struct proc_dir_entry *dir);

#endif
