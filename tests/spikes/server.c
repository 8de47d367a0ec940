// SPDX-License-Identifier: MIT
/*
 * Serves requests of 20 us for 30 s, and stalls for STALL_NS in one of every ONE_IN, at random. It
 * prints the slow ones and a few others. The last column is the start by the injector's clock.
 *
 * Usage: server STALL_NS ONE_IN
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define WORK_NS		20000

static struct { long start_ns, latency_ns, raw_ns; } rows[100000];

static long now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	long stall_ns = atol(argv[1]), one_in = atol(argv[2]);
	long start_ns = now_ns(CLOCK_REALTIME), until_ns = start_ns + 30000000000, end_ns;
	/* Nothing steers the VM's wall clock, so the two clocks keep their distance. */
	long to_raw_ns = now_ns(CLOCK_MONOTONIC_RAW) - start_ns;
	int count = 0;

	for (; start_ns < until_ns && count < 100000; start_ns = end_ns) {
		long work_ns = WORK_NS + (rand() % one_in ? 0 : stall_ns);

		while ((end_ns = now_ns(CLOCK_REALTIME)) < start_ns + work_ns)
			;
		if (end_ns - start_ns > 4 * WORK_NS || rand() % 200 == 0)
			rows[count++] = (typeof(*rows)) { start_ns, end_ns - start_ns, start_ns + to_raw_ns };
	}
	puts("start,latency_ns,raw_ns");
	for (int n = 0; n < count; n++)
		printf("%ld,%ld,%ld\n", rows[n].start_ns, rows[n].latency_ns, rows[n].raw_ns);
}
