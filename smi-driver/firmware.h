/* SPDX-License-Identifier: GPL-2.0-only */
/* How the project's SMM drivers announce themselves. Both functions may sleep. */
#ifndef SMI_FIRMWARE_H
#define SMI_FIRMWARE_H

#include <linux/types.h>
#include <linux/uuid.h>

/* Whether there is an ACPI "UEFI" table of @guid. It is copied only if it has @size bytes. */
bool smi_firmware_table(const guid_t *guid, void *table, size_t size);

/* The page at @address, for memunmap(); NULL if that cannot be the firmware's. */
void *smi_firmware_mailbox(u64 address);

#endif
