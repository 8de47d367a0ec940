/* SPDX-License-Identifier: GPL-2.0-only */
/* /proc/smidriver/load_lease and detector_lease. */
#ifndef SMI_LEASE_H
#define SMI_LEASE_H

struct proc_dir_entry;

/* Process context. The generators and the detector must be usable from init until after exit. */
int smi_lease_init(struct proc_dir_entry *dir);
void smi_lease_exit(void);

#endif
