/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SMI_TRACE_FILE_H
#define SMI_TRACE_FILE_H

#include <linux/proc_fs.h>

/* The file is removed with @dir. */
int smi_trace_file_init(struct proc_dir_entry *dir);

#endif
