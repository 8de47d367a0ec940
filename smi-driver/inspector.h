/* SPDX-License-Identifier: GPL-2.0-only */
/* EPA-RIMM's Inspector in the firmware. The module carries its messages, and can read none. */
#ifndef SMI_INSPECTOR_H
#define SMI_INSPECTOR_H

#include "events.h"
#include "error.h"

#define SMI_MAX_BIN_SIZE	1088
#define SMI_INSPECTOR_STEPS	7

/* This is one Bin's outcome, as /proc/smidriver/bins gives it. The sealed Results follow it. */
struct smi_receipt {
	u32 status;	/* the Inspector's, or 0 if it did not answer */
	u32 bytes;	/* of the Results */
	u64 length_ns;	/* of the whole SMI, by our own readings of the TSC */
	u64 entry_ns;
	u64 steps_ns[SMI_INSPECTOR_STEPS];
};

/* Results are at most this long. */
#define SMI_RESULTS_BYTES(bin_bytes) ((bin_bytes) * 3 / 2)

/* Neither raises an SMI. */
int smi_inspector_check(struct smi_error *error);
void smi_inspector_describe(char *text, size_t size);

/* Raises one SMI, in which hashing stops after @limit_ns. CPU 0, interrupts off. */
void smi_inspector_send(const void *bin, u32 bytes, u64 limit_ns, struct smi_event *event,
			struct smi_receipt *receipt, void *results);

void smi_inspector_init(void);
void smi_inspector_exit(void);

#endif
