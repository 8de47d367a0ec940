// SPDX-License-Identifier: GPL-2.0-only
/* The chipset generator takes SMIs from the timers of an Intel chipset. */
#include <linux/irqflags.h>
#include <linux/ktime.h>

#include "chipset.h"
#include "chipset_watch.h"
#include "clock.h"
#include "counter.h"
#include "detector_watch.h"
#include "generator.h"
#include "handler.h"
#include "port.h"

/* Changed on CPU 0 with interrupts off. */
static struct chipset *const chipset = &smi_chipset;
static struct chipset_watch watch;
static u64 duration_ns;
static u64 lengthened;

static bool has_counter(void)
{
	unsigned long flags;
	bool trusted;
	u32 count;

	local_irq_save(flags);
	trusted = smi_counter_read(&count);
	local_irq_restore(flags);
	return trusted;
}

static int chipset_check_machine(struct smi_error *error)
{
	struct smi_error other_timer;
	int err = smi_port_check(error) ?: smi_chipset_check_timers(error);

	if (err)
		return err;
	if (!has_counter())
		return smi_refuse(error, -ENODEV,
				  "timer SMIs cannot be followed without an SMI counter; use another generator");
	if (!chipset_check_timer(chipset, CHIPSET_PERIODIC, &other_timer))
		return 0;
	return chipset_check_timer(chipset, CHIPSET_SWSMI, error);
}

static int chipset_check_settings(const struct smi_settings *settings, struct smi_error *error)
{
	int err = settings->duration_ns ? smi_handler_check(settings->duration_ns, error) : 0;

	return err ?: chipset_check_timer(chipset, chipset_find_rate(settings->period_ns)->timer,
					  error);
}

static int chipset_start(const struct smi_settings *settings, struct smi_error *error)
{
	u32 count = 0;
	int err;

	/*
	 * Some firmware takes any SMI for a command, whatever the status bits say, and would
	 * run the port's last byte again at each of the timer's. Anyone may have left it there.
	 */
	smi_port_scrub();

	smi_counter_read_raw(&count);
	err = chipset_arm(chipset, chipset_find_rate(settings->period_ns), error);
	if (err)
		return err;
	chipset_watch_start(&watch, chipset, ktime_get_ns(), count);
	lengthened = 0;
	duration_ns = settings->duration_ns;
	if (duration_ns) {
		smi_handler_release();
		smi_handler_hold(duration_ns, settings->period_ns);
	}
	return 0;
}

/*
 * Only the handler can tell when a timer's SMI came and how long it was made. Whatever it
 * lengthened is part of the dose, even an SMI of the firmware's own.
 */
static void add_events(void)
{
	static const struct smi_event untimed = { SMI_UNKNOWN, SMI_UNKNOWN, 1, SMI_UNKNOWN };
	struct smi_event event = untimed;

	while (duration_ns && smi_handler_take_held(&event)) {
		if (event.start_tsc != SMI_UNKNOWN)
			event.start_ns = smi_tsc_to_raw_ns(event.start_tsc);
		smi_events_add(&event);
		event = untimed;
		lengthened++;
	}
	while (smi_events_added() < watch.fired)
		smi_events_add(&untimed);
}

static const char *chipset_poll(struct smi_progress *progress)
{
	const char *reason;
	u32 count;

	if (!smi_counter_read_raw(&count))
		return "no_answer";
	reason = chipset_watch_poll(&watch, chipset, ktime_get_ns(), count);
	add_events();
	if (duration_ns)
		smi_handler_hold(duration_ns, chipset->armed->period_ns);
	if (chipset_is_one_shot(chipset))
		smi_detector_expect(watch.next_ns, false);

	progress->smm_ns = duration_ns ? lengthened * duration_ns : SMI_UNKNOWN;
	progress->missed = watch.missed;
	progress->due_ns = watch.next_ns;
	return reason;
}

static void chipset_stop(struct smi_progress *progress)
{
	/* This order ensures that no SMI comes after the last count. */
	chipset_disable(chipset);
	chipset_poll(progress);
	chipset_disarm(chipset);
	if (duration_ns)
		smi_handler_release();
}

const struct smi_generator smi_chipset_generator = {
	.check_machine = chipset_check_machine,
	.check_settings = chipset_check_settings,
	.arm = chipset_start,
	.poll = chipset_poll,
	.disarm = chipset_stop,
};
