/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SMI_BINS_FILE_H
#define SMI_BINS_FILE_H

#include <linux/proc_fs.h>

/* The file is removed with @dir, which must happen before smi_bins_file_exit(). */
int smi_bins_file_init(struct proc_dir_entry *dir);
void smi_bins_file_exit(void);

#endif
