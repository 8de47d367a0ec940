/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SMI_STALL_H
#define SMI_STALL_H

#include "generator.h"

/* Stalls every CPU; with a duration of 0, only interrupts them. CPU 0, interrupts off. */
void smi_stall(u64 duration_ns, struct smi_event *event, struct smi_progress *progress);

void smi_stall_init(void);

/* Waits for the last stall to end on every CPU. May sleep. */
void smi_stall_exit(void);

#endif
