// SPDX-License-Identifier: MIT
/*
 * Tells the time, so that a guest's clock can be set against its host's.
 *
 * Usage: clock
 *
 * It prints "ready", and ends at a newline. It answers any other byte with:
 * tsc monotonic_ns raw_ns longest_ns reading_ns
 *
 * Meanwhile it wakes often. That keeps the CPU out of deep sleep, which would delay an answer,
 * and keeps an emulator's clock from racing. longest_ns is the most that passed between two
 * wake-ups since the last answer, which any long pause of the machine shows in.
 */
#include "system.h"

#define NAP_NS	(NS_PER_MS / 2)

int tell_time(void)
{
	struct pollfd input = { 0, POLLIN, 0 };
	u64 last_ns = time_on(CLOCK_MONOTONIC_RAW), longest_ns = 0;
	char byte;

	put("ready\n");
	for (;;) {
		u64 nap[2] = { 0, NAP_NS }, tsc, monotonic_ns, raw_ns;
		bool asked;

		flush();
		asked = sys(ppoll, &input, 1, nap) > 0;
		if (asked && sys(read, 0, &byte, 1) != 1)
			return 1;
		if (asked && byte == '\n')
			return 0;
		monotonic_ns = now_ns();
		raw_ns = time_on(CLOCK_MONOTONIC_RAW);
		tsc = __builtin_ia32_rdtsc();
		longest_ns = MAX(longest_ns, raw_ns - last_ns);
		last_ns = raw_ns;
		if (!asked)
			continue;
		put_number("", tsc);
		put_number(" ", monotonic_ns);
		put_number(" ", raw_ns);
		put_number(" ", longest_ns);
		/* An interrupt between the three would set them apart. */
		put_number(" ", now_ns() - monotonic_ns);
		put("\n");
		longest_ns = 0;
	}
}
