/* SPDX-License-Identifier: GPL-2.0-only */
/* The Bins that the integrity generator sends. The caller keeps these two from running at once. */
#ifndef SMI_INTEGRITY_H
#define SMI_INTEGRITY_H

#include <linux/string.h>
#include <linux/types.h>

struct smi_batch {
	u8 *bins;	/* each after its length in 32 bits */
	size_t size, sent;
	u8 *receipts;
	size_t received;
};

static inline u32 smi_bin_length(const u8 *place)
{
	u32 bytes;

	memcpy(&bytes, place, sizeof(bytes));
	return bytes;
}

/* Takes @other, and leaves the earlier batch in its place. */
void smi_integrity_swap(struct smi_batch *other);

/* Returns the receipts and Results of the Bins that have been sent. */
const u8 *smi_integrity_receipts(size_t *size);

#endif
