/* SPDX-License-Identifier: MIT */
/* The sampler's timers, which read the SMI counter once in each period. */
#include "counter.h"
#include "lateness.h"

/* A round is the time for which the period stays the same. */
struct round {
	u64 period_ns, started_ns;
	int count;
	struct reading readings[1 << 15];
};

struct timer {
	const char *name;
	/* Starts a round with the period that it has. Its first reading comes after @started_ns. */
	void (*start)(struct round *round, struct counter *counter);
	/* Adds samples until @until_ns or a signal, and leaves room for one more reading. */
	void (*collect)(struct round *round, struct counter *counter, u64 until_ns);
};

/* Returns the cheapest timer that works on @cpu, to which the caller must be pinned. */
const struct timer *open_timer(const struct options *options, int cpu, struct counter *counter);
/* Returns how long a round may last. */
u64 max_round_ns(const struct options *options);
/* Reads the counter and the time, with no SMI between the two. */
struct reading read_now(struct counter *counter);
