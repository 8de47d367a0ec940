// SPDX-License-Identifier: GPL-2.0-only
/*
 * Plays a trace.
 *
 * Each pause has its own place in time, so lateness does not add up. A trace's lengths are
 * those of whole pauses, so each request is shorter by what entering and leaving SMM has
 * lately cost. However late or long the pauses turn out, the rests keep them under the cap
 * on the share of time.
 */
#include <linux/kernel.h>

#include "replay.h"

/* A pause that cannot be played by then is missed. */
#define MAX_LATENESS_NS	(10ULL * NSEC_PER_MSEC)
/* Interrupts are off, so no more pauses than this are skipped at a time. */
#define MAX_SKIPPED	256

void smi_overhead_add(struct smi_overhead *overhead, u64 request_ns, u64 length_ns)
{
	if (overhead->none)
		return;
	overhead->samples_ns[overhead->next] = length_ns - min(length_ns, request_ns);
	overhead->next = (overhead->next + 1) % SMI_OVERHEAD_SAMPLES;
}

u64 smi_overhead_ns(const struct smi_overhead *overhead)
{
	const u64 *samples_ns = overhead->samples_ns;
	u64 median_ns = 0;
	int i, j;

	for (i = 0; i < SMI_OVERHEAD_SAMPLES; i++) {
		int smaller = 0;

		for (j = 0; j < SMI_OVERHEAD_SAMPLES; j++)
			smaller += samples_ns[j] < samples_ns[i];
		if (smaller <= SMI_OVERHEAD_SAMPLES / 2)
			median_ns = max(median_ns, samples_ns[i]);
	}
	return median_ns;
}

static const struct smi_trace_pause *next_pause(const struct smi_replay *replay)
{
	return &replay->trace->pauses[replay->index];
}

static u64 deadline_ns(const struct smi_replay *replay)
{
	return replay->round_ns + next_pause(replay)->start_ns;
}

static void move_to(struct smi_replay *replay, u32 index)
{
	replay->index = index < replay->trace->count ? index : 0;
	if (index == replay->trace->count)
		replay->round_ns += replay->trace->loop_ns;
}

/* Counts the next pause and moves on, if it cannot be played. */
static bool skip_next(struct smi_replay *replay, u64 overhead_ns, u64 now_ns)
{
	if (next_pause(replay)->too_close)
		replay->too_close++;
	else if (next_pause(replay)->length_ns <= overhead_ns)
		replay->too_short++;
	else if (now_ns > deadline_ns(replay) + MAX_LATENESS_NS)
		replay->missed++;
	else
		return false;
	move_to(replay, replay->index + 1);
	return true;
}

static void plan_next(struct smi_replay *replay, u64 now_ns)
{
	const struct smi_caps *caps = replay->caps;
	u64 overhead_ns = smi_overhead_ns(&replay->overhead), max_debt, debt, rest_ns;
	u32 skipped = 0, first = replay->index;

	/* Never skip a whole round, so that the counts stay near the time that has gone by. */
	while (skipped < MAX_SKIPPED && replay->trace->count > 1 &&
	       (replay->index + 1) % replay->trace->count != first &&
	       skip_next(replay, overhead_ns, now_ns))
		skipped++;
	max_debt = smi_debt_of(caps->duration_ns, caps);
	debt = replay->debt + smi_debt_of(next_pause(replay)->length_ns, caps);
	rest_ns = max((debt - min(debt, max_debt)) / caps->share, SMI_MIN_REST_NS);
	replay->due_ns = max(deadline_ns(replay), replay->rested_from_ns + rest_ns);
}

void smi_replay_start(struct smi_replay *replay, u64 offset_ns, u64 now_ns)
{
	u32 low = 0, high = replay->trace->count;

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (replay->trace->pauses[middle].start_ns < offset_ns)
			low = middle + 1;
		else
			high = middle;
	}
	replay->round_ns = now_ns - offset_ns;
	move_to(replay, low);
	plan_next(replay, now_ns);
}

u64 smi_replay_take(struct smi_replay *replay, u64 now_ns)
{
	u64 overhead_ns = smi_overhead_ns(&replay->overhead);

	replay->debt = smi_debt_after(replay->debt, now_ns - replay->rested_from_ns, replay->caps);
	replay->rested_from_ns = now_ns;
	if (!skip_next(replay, overhead_ns, now_ns))
		return next_pause(replay)->length_ns - overhead_ns;
	plan_next(replay, now_ns);
	return 0;
}

void smi_replay_advance(struct smi_replay *replay, u64 end_ns, u64 request_ns, u64 length_ns)
{
	smi_overhead_add(&replay->overhead, request_ns, length_ns);
	replay->debt += smi_debt_of(length_ns, replay->caps);
	replay->rested_from_ns = end_ns;
	move_to(replay, replay->index + 1);
	plan_next(replay, end_ns);
}
