// SPDX-License-Identifier: GPL-2.0-only
/*
 * When each SMI of a load is due.
 *
 * Deadlines are absolute, so lateness does not add up. A late burst is still raised
 * unless a whole period has gone by; then it is counted as missed, never made up.
 * Whatever was asked for, each burst is followed by a rest that keeps its measured
 * length under the cap on the share of time.
 */
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/math64.h>

#include "schedule.h"

#define LN2_Q16 45426

/* This is SplitMix64, so that a seed gives the same arrivals on every kernel. */
static u32 next_random(u64 *state)
{
	u64 z = *state += 0x9e3779b97f4a7c15ULL;

	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
	return (z ^ (z >> 31)) >> 32;
}

/* Returns -ln(@x / 2^32) with 16 fraction bits. Each squaring yields one bit of the result. */
static u32 minus_log_q16(u32 x)
{
	u32 log2_q16 = fls(x) - 1;
	u64 mantissa = (u64)x << (31 - log2_q16);
	int bit;

	for (bit = 0; bit < 16; bit++) {
		mantissa = (mantissa * mantissa) >> 31;
		log2_q16 = (log2_q16 << 1) | (mantissa >> 32);
		mantissa >>= mantissa >> 32;
	}
	return ((u64)((32 << 16) - log2_q16) * LN2_Q16) >> 16;
}

/* Adds an exponential wait to the burst's span, so bursts never overlap and the mean holds. */
static u64 random_interval_ns(struct smi_schedule *schedule)
{
	u64 span_ns = smi_settings_span_ns(schedule->settings);
	u32 factor_q16 = minus_log_q16(next_random(&schedule->random_state) | 1);

	return span_ns + mul_u64_u32_shr(schedule->settings->period_ns - span_ns, factor_q16, 16);
}

void smi_schedule_start(struct smi_schedule *schedule, const struct smi_settings *settings,
			unsigned int share, u64 now_ns, u64 wall_ns)
{
	u64 period_ns = settings->period_ns;
	u64 wait_ns = period_ns / 2;

	if (settings->once)
		wait_ns = 0;
	else if (settings->has_phase)
		wait_ns = (settings->phase_ns + period_ns - wall_ns % period_ns) % period_ns;

	*schedule = (struct smi_schedule) {
		.settings = settings,
		.share = share,
		.random_state = settings->seed,
		.deadline_ns = now_ns + wait_ns,
		.due_ns = now_ns + wait_ns,
	};
}

void smi_schedule_catch_up(struct smi_schedule *schedule, u64 now_ns)
{
	const struct smi_settings *settings = schedule->settings;
	u64 periods;

	if (schedule->done || settings->once || now_ns <= schedule->deadline_ns)
		return;
	periods = (now_ns - schedule->deadline_ns) / settings->period_ns;
	schedule->deadline_ns += periods * settings->period_ns;
	if (settings->timing != SMI_GAP)
		schedule->missed += periods;
}

void smi_schedule_advance(struct smi_schedule *schedule, u64 end_ns, u64 length_ns)
{
	const struct smi_settings *settings = schedule->settings;
	u64 rest_ns;

	schedule->busy_ns += length_ns;
	if (++schedule->done < settings->burst) {
		schedule->due_ns = end_ns + SMI_BURST_GAP_NS;
		return;
	}
	rest_ns = schedule->busy_ns * (100 - schedule->share) / schedule->share;
	schedule->done = 0;
	schedule->busy_ns = 0;
	if (settings->once)
		return;

	if (settings->timing == SMI_GAP)
		schedule->deadline_ns = end_ns + settings->period_ns;
	else if (settings->timing == SMI_RANDOM)
		schedule->deadline_ns += random_interval_ns(schedule);
	else
		schedule->deadline_ns += settings->period_ns;
	schedule->due_ns = max(schedule->deadline_ns, end_ns + max(rest_ns, SMI_MIN_REST_NS));
}
