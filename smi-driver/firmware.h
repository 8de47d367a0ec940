/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the project's SMM drivers by their ACPI tables. Both functions may sleep. */
#ifndef SMI_FIRMWARE_H
#define SMI_FIRMWARE_H

#include <linux/types.h>
#include <linux/uuid.h>

/* Tells whether an ACPI "UEFI" table has @guid. It is copied only if it has @size bytes. */
bool smi_firmware_table(const guid_t *guid, void *table, size_t size);

/* Maps the page at @address, for memunmap(). Returns NULL if it cannot be the firmware's. */
void *smi_firmware_mailbox(u64 address);

#endif
