// SPDX-License-Identifier: MIT
/*
 * A sample that falls due during an SMI is late, and finds that the counter has moved. The share
 * of such due times estimates the share of time in SMM, and the lateness is a lower bound on that
 * SMI's length.
 *
 * Samples are late for other reasons too: a deep C-state, or code that runs with interrupts off.
 * Those that met no SMI show how often and by how much. Their 99th percentile is the floor, which
 * is taken off every lateness, and the rest of them tell how many coincidences to expect.
 */
#include <stdio.h>

#include "lateness.h"

/* A histogram's buckets are one 64th of an octave wide. */
#define STEP_BITS	6
#define OCTAVE		(1 << STEP_BITS)
#define BUCKETS		(64 * OCTAVE)
/* The noise follows the machine's load, as it is taken from about this many recent samples. */
#define RECENT_SAMPLES	16384
/* With a margin, the edge of the usual lateness is no source of coincidences. */
#define NOISE_MARGIN_NS	1500
/* One sample is taken for an SMI's up to this chance of a coincidence, and several up to the next. */
#define MAX_DOUBT	0.05
#define MAX_JOINT_DOUBT	0.002
/* This stands for a coincidence that is certain. */
#define MAX_ODDS	1e9

struct histogram {
	u64 counts[BUCKETS], total;
	int top;
};

static struct histogram with_smi, without_smi, recent;
static u64 bucket_min_ns[BUCKETS];	/* This is the least lateness in each bucket of with_smi. */
static struct sample_totals totals;
static u64 timed_smis, floor_ns;	/* Only a sample that is later than the floor counts as late. */
static double covered_ns, chance_ns;

static int bucket_of(u64 late_ns)
{
	int shift = 63 - __builtin_clzl(late_ns | OCTAVE) - STEP_BITS;

	return shift * OCTAVE + (late_ns >> shift);
}

static u64 bucket_start_ns(int bucket)
{
	int shift = MAX(bucket / OCTAVE - 1, 0);

	return (u64)(bucket - shift * OCTAVE) << shift;
}

static void note_added(struct histogram *histogram, u64 count, int top)
{
	histogram->total += count;
	histogram->top = MAX(histogram->top, top);
}

static void update_noise(void)
{
	int bucket = recent.top;
	u64 later = recent.counts[bucket];

	while (bucket > 0 && later <= recent.total / 100)
		later += recent.counts[--bucket];
	floor_ns = bucket_start_ns(bucket + 1) * 9 / 8 + NOISE_MARGIN_NS;
	while (bucket > 0 && later <= recent.total / 2)
		later += recent.counts[--bucket];
	totals.noise_ns = floor_ns - bucket_start_ns(bucket);
	if (recent.total < 2 * RECENT_SAMPLES)
		return;
	/* Every second sample is kept, so that a sparse tail shrinks no faster than the rest. */
	recent.total = 0;
	for (u64 n = 0, seen = 0; n <= (u64)recent.top; n++) {
		seen += recent.counts[n];
		recent.counts[n] = seen / 2 - recent.total;
		recent.total = seen / 2;
	}
}

/* Returns the odds that a sample which something else delays by @late_ns meets an SMI too. */
static double odds_of_smi(u64 late_ns)
{
	double others = MAX(with_smi.total, 1) - 1;
	double chance = others / (totals.samples + 1) + others * late_ns / totals.watched_ns;

	return chance < 1 ? chance / (1 - chance) : MAX_ODDS;
}

/* Returns how many stalls that met an SMI are expected for one of this length that met none. */
static double stalls_with_smi(u64 late_ns)
{
	return MIN(odds_of_smi(late_ns), 1 / MAX_DOUBT);
}

/* Tells whether @count events are too many where chance gives @expected, by Poisson's tail. */
static bool is_beyond_chance(u64 count, double expected)
{
	double bound = 1;

	if (count > 3 * expected + 10)
		return true;
	if (count < 2 * expected || count > 100)
		return false;
	for (u64 n = 1; n <= count; n++)
		bound *= expected / n;
	return bound <= (count == 1 ? MAX_DOUBT : MAX_JOINT_DOUBT);
}

/*
 * Returns the greatest lateness that more samples with an SMI reach than coincidence explains. A
 * machine that stalls by itself for a quarter of that time is taken to be able to stall for all.
 */
static u64 proven_lateness_ns(void)
{
	u64 later = 0;
	double stalls = 0;
	int other = without_smi.top, floor = bucket_of(floor_ns);

	for (int bucket = with_smi.top; bucket >= floor; bucket--) {
		if (!with_smi.counts[bucket])
			continue;
		later += with_smi.counts[bucket];
		for (; other >= MAX(bucket - 2 * OCTAVE, floor); other--)
			if (without_smi.counts[other])
				stalls += without_smi.counts[other] *
					  stalls_with_smi(bucket_start_ns(other));
		if (is_beyond_chance(later, stalls + odds_of_smi(bucket_min_ns[bucket])))
			return bucket_min_ns[bucket];
	}
	return 0;
}

static long excess_ns(long late_ns)
{
	return late_ns == UNTIMED ? UNTIMED : MAX(late_ns - (long)floor_ns, 0);
}

/*
 * Returns the time that a late sample stands for, which is a period for each due time that it
 * missed. The noise hides the last part of each SMI, so the part before that is counted twice.
 */
static u64 weight_ns(u64 excess, u64 period_ns)
{
	return (excess / period_ns + 1 + (excess <= totals.noise_ns)) * period_ns;
}

/* Counts each lateness with or without an SMI. The timer began no later than any sample shows. */
static void count_samples(struct reading *readings, int count, u64 period_ns, u64 max_delay_ns)
{
	struct reading *last = readings + count - 1;
	u64 delay_ns = max_delay_ns, due_times = count - 2, quiet = 0;
	int top = 0;

	for (struct reading *at = readings + 1; at < last; at++)
		delay_ns = MIN(delay_ns, (u64)at->late_ns);
	for (struct reading *at = readings + 1; at < last; at++) {
		u64 late_ns = at->late_ns -= delay_ns;
		int bucket = bucket_of(late_ns);

		if (late_ns >= period_ns)
			due_times += late_ns / period_ns;
		if (at->smis == at[-1].smis) {
			without_smi.counts[bucket]++;
			recent.counts[bucket]++;
			top = MAX(top, bucket);
			quiet++;
			continue;
		}
		if (!with_smi.counts[bucket]++ || late_ns < bucket_min_ns[bucket])
			bucket_min_ns[bucket] = late_ns;
		note_added(&with_smi, 1, bucket);
	}
	note_added(&without_smi, quiet, top);
	note_added(&recent, quiet, top);
	totals.samples += count - 2;
	totals.watched_ns += due_times * period_ns;
}

static void print_window(const struct reading *now, bool is_last, u64 period_ns)
{
	const struct reading *last = now - 1, *next = now + 1;
	long excess = excess_ns(now->late_ns);
	u32 smis = now->smis - last->smis;
	u64 end_ns = now->time_ns;

	totals.smi_count += smis;
	totals.hidden_ns += smis * floor_ns;
	if (excess != UNTIMED)
		timed_smis += smis;
	if (excess > 0)
		covered_ns += weight_ns(excess, period_ns);
	/* A sample takes the time before it reads the counter, and an SMI may come between. */
	if (!is_last && !excess && next->smis == now->smis &&
	    next->time_ns - end_ns > period_ns + floor_ns)
		end_ns = next->time_ns;
	printf("%lu %lu %u %ld %lu\n", last->time_ns, end_ns, smis, excess,
	       MIN((u64)MAX(excess, 0), totals.smi_max_ns));
}

struct sample_totals account_readings(struct reading *readings, int count, u64 period_ns,
				      u64 max_delay_ns)
{
	const struct reading *last = readings + count - 1;
	double scale;

	count_samples(readings, count, period_ns, max_delay_ns);
	update_noise();
	totals.other_max_ns = bucket_start_ns(without_smi.top);
	totals.smi_max_ns = excess_ns(proven_lateness_ns());
	for (const struct reading *at = readings + 1; at <= last; at++) {
		if (at->smis != at[-1].smis)
			print_window(at, at == last, period_ns);
		else if (at->late_ns > (long)floor_ns)
			chance_ns += weight_ns(excess_ns(at->late_ns), period_ns) *
				     stalls_with_smi(at->late_ns);
	}
	/* SMIs that fell while the timer stood still are taken to be like the rest. */
	scale = (double)totals.smi_count / MAX(timed_smis, 1);
	totals.smm_ns = MAX(covered_ns - chance_ns, 0) * scale;
	totals.chance_ns = chance_ns * scale;
	return totals;
}
