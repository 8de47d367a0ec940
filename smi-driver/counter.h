/* SPDX-License-Identifier: GPL-2.0-only */
/* The processor's count of SMIs: MSR_SMI_COUNT, or AMD's PMU event. */
#ifndef SMI_COUNTER_H
#define SMI_COUNTER_H

#include <linux/time64.h>
#include <linux/types.h>

/* An SMI is awaited for this long after the write to the command port. */
#define SMI_ARRIVAL_LIMIT_NS (100 * NSEC_PER_USEC)

/*
 * Reads the calling CPU's counter, which wraps at 32 bits. Call it with interrupts
 * off. Returns false when there is no counter or it cannot be trusted, which may
 * change in either direction while the module is loaded.
 */
bool smi_counter_read(u32 *count);

/* Returns "msr", "pmu", or "none: " and the reason. Any context. */
const char *smi_counter_source(void);

/* Reads the counter, trusted or not. Generators call it on CPU 0 with interrupts off. */
bool smi_counter_read_raw(u32 *count);

/*
 * Call after raising an SMI, with the raw reading from before it. Waits briefly
 * for the counter to move, and returns false if the change cannot be trusted.
 */
bool smi_counter_await(u32 before, u32 *delta);

int smi_counter_init(void);
void smi_counter_exit(void);

#endif
