// SPDX-License-Identifier: GPL-2.0-only
/*
 * Follows an armed chipset timer by the SMI counter; no rate is taken on trust.
 *
 * The counter also sees the firmware's own SMIs, so no more are credited to the timer
 * than it could have raised. A timer that repeats is left alone, as a write to SMI_EN
 * restarts it in QEMU. One that fires once is re-armed after each SMI, so its
 * cycle is longer than its period, by the SMI or by the wait for the poll.
 */
#include <linux/kernel.h>
#include <linux/time64.h>

#include "chipset_watch.h"

/* This is short enough that the handler's log holds every SMI between two polls. */
#define REPEATING_POLL_NS	(50ULL * NSEC_PER_MSEC)
/* A one-shot timer is looked at this often per period, once it is due. */
#define POLLS_PER_PERIOD	64
#define TIMEOUT_PERIODS		3

static u64 poll_step_ns(const struct chipset *chipset)
{
	return chipset->armed->period_ns / POLLS_PER_PERIOD;
}

static void wait_a_period(struct chipset_watch *watch, const struct chipset *chipset, u64 now_ns)
{
	u64 period_ns = chipset->armed->period_ns;

	if (chipset_is_one_shot(chipset))
		watch->next_ns = now_ns + period_ns + poll_step_ns(chipset);
	else
		watch->next_ns = now_ns + max(period_ns / 8, REPEATING_POLL_NS);
}

void chipset_watch_start(struct chipset_watch *watch, const struct chipset *chipset, u64 now_ns,
			 u32 count)
{
	*watch = (struct chipset_watch) {
		.started_ns = now_ns,
		.armed_ns = now_ns,
		.seen_ns = now_ns,
		.count = count,
	};
	wait_a_period(watch, chipset, now_ns);
}

static void poll_one_shot(struct chipset_watch *watch, const struct chipset *chipset, u64 now_ns,
			  bool moved)
{
	u64 period_ns = chipset->armed->period_ns;
	u64 waited_ns = now_ns - watch->armed_ns;

	/* The timer's tolerance is wide, but an SMI in the first half is someone else's. */
	if (moved && waited_ns >= period_ns / 2) {
		watch->fired++;
		watch->seen_ns = now_ns;
	} else if (waited_ns < 2 * period_ns) {
		watch->next_ns = max(watch->next_ns, now_ns + 4 * poll_step_ns(chipset));
		return;
	}
	chipset_rearm(chipset);
	watch->armed_ns = now_ns;
	wait_a_period(watch, chipset, now_ns);
}

static void poll_repeating(struct chipset_watch *watch, const struct chipset *chipset, u64 now_ns,
			   u64 periods, bool moved)
{
	watch->fired = min(watch->counted, periods + 1);
	if (moved)
		watch->seen_ns = now_ns;
	wait_a_period(watch, chipset, now_ns);
}

const char *chipset_watch_poll(struct chipset_watch *watch, const struct chipset *chipset,
			       u64 now_ns, u32 count)
{
	u64 timeout_ns = TIMEOUT_PERIODS * chipset->armed->period_ns + NSEC_PER_SEC;
	u64 periods = (now_ns - watch->started_ns) / chipset->armed->period_ns;
	u32 delta = count - watch->count;

	watch->count = count;
	watch->counted += delta;

	/* The chipset repeats an SMI until its status is cleared. If we run at all, end that. */
	if (delta && chipset_is_unacknowledged(chipset))
		return "storm";

	if (chipset_is_one_shot(chipset))
		poll_one_shot(watch, chipset, now_ns, delta);
	else
		poll_repeating(watch, chipset, now_ns, periods, delta);
	/* One period of slack, as for fired: the timer's phase is its own. */
	if (periods > watch->fired + watch->missed + 1)
		watch->missed = periods - watch->fired - 1;
	return now_ns - watch->seen_ns > timeout_ns ? "no_answer" : NULL;
}

static u32 read_nothing(enum chipset_space space, u32 offset, int bytes)
{
	return 0;
}

static void write_nothing(enum chipset_space space, u32 offset, int bytes, u32 value)
{
}

void chipset_sham_start(struct chipset_sham *sham, const struct chipset *real, u64 period_ns,
			u64 duration_ns, u64 now_ns)
{
	static const struct chipset_io no_io = { read_nothing, write_nothing };
	static const struct chipset_layout no_layout;
	static const struct chipset_model no_model = { .layout = &no_layout };

	sham->chipset = (struct chipset) {
		.io = &no_io,
		.model = &no_model,
		.emulated = real->emulated,
		.armed = chipset_find_rate(period_ns),
	};
	sham->duration_ns = duration_ns;
	chipset_watch_start(&sham->watch, &sham->chipset, now_ns, 0);
}

u64 chipset_sham_poll(struct chipset_sham *sham, u64 now_ns)
{
	struct chipset_watch *watch = &sham->watch;
	u64 period_ns = sham->chipset.armed->period_ns, length_ns = sham->duration_ns;
	u64 running_ns = now_ns - watch->armed_ns, into_ns;
	u64 ended = (running_ns - min(running_ns, length_ns)) / period_ns;

	if (chipset_is_one_shot(&sham->chipset))
		ended = watch->count + (ended > 0);
	chipset_watch_poll(watch, &sham->chipset, now_ns, ended);

	/* A real poll that falls due during an SMI has to wait for its end. */
	running_ns = watch->next_ns - watch->armed_ns;
	into_ns = running_ns % period_ns;
	if (running_ns >= period_ns && into_ns < length_ns)
		return watch->next_ns + length_ns - into_ns;
	return watch->next_ns;
}
