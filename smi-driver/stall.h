/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SMI_STALL_H
#define SMI_STALL_H

void smi_stall_init(void);

/* Waits for the last stall to end on every CPU. May sleep. */
void smi_stall_exit(void);

#endif
