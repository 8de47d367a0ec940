// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sham generator: the timers and the work of another generator, without its pauses.
 *
 * It is the control that tells the cost of a pause from the cost of raising one. The engine
 * runs it as it runs the others. Nothing here leads to a port, a chipset register or a
 * mailbox of the firmware.
 */
#include <linux/ktime.h>

#include "chipset.h"
#include "chipset_watch.h"
#include "clock.h"
#include "counter.h"
#include "detector_watch.h"
#include "port.h"
#include "stall.h"

/* Changed on CPU 0 with interrupts off. */
static struct chipset_sham sham;

static int sham_check_machine(struct smi_error *error)
{
	return 0;
}

static const char *sham_fire(const struct smi_settings *settings, struct smi_event *event,
			     struct smi_progress *progress)
{
	if (settings->imitates == SMI_STALL)
		smi_stall(0, event, progress);
	else
		smi_port_imitate(event);
	return NULL;
}

const struct smi_generator smi_sham_generator = {
	.check_machine = sham_check_machine,
	.fire = sham_fire,
	.no_overhead = true,
};

static int sham_arm(const struct smi_settings *settings, struct smi_error *error)
{
	chipset_sham_start(&sham, &smi_chipset, settings->period_ns, settings->duration_ns,
			   ktime_get_ns());
	return 0;
}

static const char *sham_poll(struct smi_progress *progress)
{
	struct smi_event event = {};
	u32 count;

	smi_counter_read_raw(&count);
	progress->due_ns = chipset_sham_poll(&sham, ktime_get_ns());
	progress->missed = sham.watch.missed;
	while (smi_events_added() < sham.watch.fired) {
		/* The real generator converts each time that it finds in the handler's log. */
		if (sham.duration_ns)
			event.start_ns = smi_tsc_to_raw_ns(rdtsc());
		smi_events_add(&event);
	}
	if (chipset_is_one_shot(&sham.chipset))
		smi_detector_expect(progress->due_ns, false);
	return NULL;
}

static void sham_disarm(struct smi_progress *progress)
{
	sham_poll(progress);
}

const struct smi_generator smi_chipset_sham_generator = {
	.check_machine = sham_check_machine,
	.arm = sham_arm,
	.poll = sham_poll,
	.disarm = sham_disarm,
};
