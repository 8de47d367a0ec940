// SPDX-License-Identifier: MIT
/*
 * Spins on the clock as an ordinary process and lists the times when it stood still, each with
 * the change in MSR_SMI_COUNT. It shares nothing with the driver, so that it can check it.
 *
 * Usage: gaps SECONDS
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S UINT64_C(1000000000)
#define THRESHOLD_NS 10000 /* A gap with an SMI is kept however short it is. */
#define MAX_GAPS 1000000
#define MAX_TRIES 8
#define MSR_SMI_COUNT 0x34

static struct {
	uint64_t length_ns;
	uint32_t smis;
} gaps[MAX_GAPS];

static int msr = -1;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* Always 0 where there is no counter. */
static uint32_t smi_count(void)
{
	uint64_t value = 0;

	if (msr >= 0 && pread(msr, &value, sizeof(value), MSR_SMI_COUNT) != sizeof(value))
		msr = -1;
	return value;
}

/* The counter is per CPU, so the process stays where it is. */
static void open_counter(void)
{
	int cpu = sched_getcpu();
	cpu_set_t *only = CPU_ALLOC(cpu + 1);
	size_t size = CPU_ALLOC_SIZE(cpu + 1);
	char path[40];

	if (!only)
		return;
	CPU_ZERO_S(size, only);
	CPU_SET_S(cpu, size, only);
	snprintf(path, sizeof(path), "/dev/cpu/%d/msr", cpu);
	if (!sched_setaffinity(0, size, only))
		msr = open(path, O_RDONLY);
	CPU_FREE(only);
}

int main(int argc, char **argv)
{
	uint64_t length_ns = argc == 2 ? strtoull(argv[1], NULL, 10) * NS_PER_S : 0;
	uint64_t pass_ns = UINT64_MAX, start_ns, last_ns;
	uint32_t count;
	size_t found = 0;

	if (!length_ns) {
		fputs("usage: gaps SECONDS\n", stderr);
		return 2;
	}
	open_counter();
	count = smi_count();
	start_ns = last_ns = now_ns();
	while (last_ns - start_ns < length_ns && found < MAX_GAPS) {
		uint32_t first = count, before, passes = 0;
		uint64_t took_ns;

		/* Until the counter is the same on both sides of the clock, so that they agree. */
		do {
			before = count;
			took_ns = now_ns() - last_ns;
			count = smi_count();
		} while (++passes < MAX_TRIES && count != before);
		/* The first pass is only part of one. */
		if (last_ns != start_ns && took_ns / passes < pass_ns)
			pass_ns = took_ns / passes;
		last_ns += took_ns;
		if (pass_ns != UINT64_MAX && took_ns >= passes * pass_ns)
			took_ns -= passes * pass_ns;
		if (count != first || took_ns >= THRESHOLD_NS) {
			gaps[found].length_ns = took_ns;
			gaps[found++].smis = count - first;
		}
	}
	if (found == MAX_GAPS) {
		fputs("There were over a million gaps. Give fewer seconds.\n", stderr);
		return 1;
	}

	/* A counter that has never moved since reset is one that is not implemented. */
	puts("length_ns smis");
	for (size_t i = 0; i < found; i++)
		if (msr >= 0 && count)
			printf("%" PRIu64 " %" PRIu32 "\n", gaps[i].length_ns, gaps[i].smis);
		else
			printf("%" PRIu64 " unknown\n", gaps[i].length_ns);
	printf("counter: %s\nelapsed_ns: %" PRIu64 "\n", msr >= 0 && count ? "msr" : "none",
	       last_ns - start_ns);
	return 0;
}
