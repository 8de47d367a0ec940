// SPDX-License-Identifier: GPL-2.0-only
/* Finds the TSC's rate, and converts between ticks and time. */
#include <linux/delay.h>
#include <linux/ktime.h>
#include <linux/math64.h>

#include "clock.h"

static u32 own_khz;

u32 smi_tsc_khz(void)
{
	return tsc_khz ?: own_khz;
}

u64 smi_ticks_to_ns(u64 ticks)
{
	return mul_u64_u32_div(ticks, NSEC_PER_MSEC, smi_tsc_khz());
}

u64 smi_ns_to_ticks(u64 ns)
{
	return mul_u64_u32_div(ns, smi_tsc_khz(), NSEC_PER_MSEC);
}

u64 smi_tsc_to_raw_ns(u64 tsc)
{
	u64 before, after, raw_ns;
	int tries = 3;

	/* An SMI between the two clocks would shift the answer by its length. */
	do {
		before = rdtsc_ordered();
		raw_ns = ktime_get_raw_ns();
		after = rdtsc_ordered();
	} while (after - before > smi_ns_to_ticks(2 * NSEC_PER_USEC) && --tries);
	return raw_ns - smi_ticks_to_ns(after - tsc);
}

/* The kernel's calibration can fail on a busy host, which leaves tsc_khz at 0. */
void smi_clock_init(void)
{
	u64 ns, ticks;

	if (tsc_khz)
		return;
	ns = ktime_get_raw_ns();
	ticks = rdtsc_ordered();
	msleep(500);
	ns = ktime_get_raw_ns() - ns;
	ticks = rdtsc_ordered() - ticks;
	own_khz = max_t(u64, ticks * NSEC_PER_MSEC / ns, 1);
}
