// SPDX-License-Identifier: GPL-2.0-only
/*
 * The integrity generator: each SMI takes the next sealed Bin to the Inspector.
 *
 * A Bin is wiped as it goes, since the first one after a boot holds the keys. The batch is
 * changed only on CPU 0 with interrupts off, as the engine's state is.
 */
#include <linux/kernel.h>
#include <linux/smp.h>

#include "generator.h"
#include "inspector.h"
#include "integrity.h"
#include "port.h"

static struct smi_batch batch;

static const char *integrity_fire(const struct smi_settings *settings, struct smi_event *event,
				  struct smi_progress *progress)
{
	struct smi_receipt receipt;
	u8 *bin, *place;
	u32 bytes;

	if (batch.sent == batch.size)
		return "no_bins";
	bytes = smi_bin_length(batch.bins + batch.sent);
	bin = batch.bins + batch.sent + sizeof(bytes);
	place = batch.receipts + batch.received;
	smi_inspector_send(bin, bytes, settings->duration_ns, event, &receipt,
			   place + sizeof(receipt));
	memcpy(place, &receipt, sizeof(receipt));
	memzero_explicit(bin, bytes);
	WRITE_ONCE(batch.sent, batch.sent + sizeof(bytes) + bytes);
	/* Pairs with smi_integrity_receipts(), which may be on another CPU. */
	smp_store_release(&batch.received, batch.received + sizeof(receipt) + receipt.bytes);
	return receipt.status ? NULL : "no_answer";
}

static int integrity_check_machine(struct smi_error *error)
{
	return smi_port_check(error) ?: smi_inspector_check(error);
}

static int integrity_check_settings(const struct smi_settings *settings, struct smi_error *error)
{
	if (READ_ONCE(batch.sent) < READ_ONCE(batch.size))
		return 0;
	return smi_refuse(error, -ENODATA,
			  "no Bin is waiting in /proc/smidriver/bins; `smiscope rimm` and `smiscope run` make them");
}

const struct smi_generator smi_integrity_generator = {
	.check_machine = integrity_check_machine,
	.check_settings = integrity_check_settings,
	.fire = integrity_fire,
};

static void swap_on_cpu0(void *other)
{
	swap(batch, *(struct smi_batch *)other);
}

void smi_integrity_swap(struct smi_batch *other)
{
	smp_call_function_single(0, swap_on_cpu0, other, true);
}

const u8 *smi_integrity_receipts(size_t *size)
{
	/* Pairs with integrity_fire(). */
	*size = smp_load_acquire(&batch.received);
	return batch.receipts;
}
