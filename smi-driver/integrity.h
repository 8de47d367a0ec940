/* SPDX-License-Identifier: GPL-2.0-only */
/* The Bins that the integrity generator sends, and /proc/smidriver/bins. */
#ifndef SMI_INTEGRITY_H
#define SMI_INTEGRITY_H

#include <linux/proc_fs.h>

/* The file goes with @dir, which must be removed before smi_integrity_exit(). */
int smi_integrity_init(struct proc_dir_entry *dir);
void smi_integrity_exit(void);

#endif
