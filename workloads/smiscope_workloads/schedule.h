/* SPDX-License-Identifier: MIT */
/*
 * Events that are due at regular times, whatever became of the earlier ones, and their latencies.
 *
 * Pauses whose period is a multiple of the events' would meet them at one phase only. The events
 * therefore come a little early, so that over a trial they slide by one whole period. No interval
 * is shortened by more than 1%.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#define NS_PER_S UINT64_C(1000000000)
#define QUICKEST_SLIDE 100 /* Events for each period. */

struct schedule {
	uint64_t count, start_ns;
	double step_ns;
	uint64_t *latency_ns;
};

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static struct timespec as_timespec(uint64_t time_ns)
{
	return (struct timespec){ time_ns / NS_PER_S, time_ns % NS_PER_S };
}

static struct schedule new_schedule(uint64_t count, double period_ns)
{
	struct schedule schedule = {
		.count = count,
		.step_ns = period_ns * (1 - 1.0 / (count > QUICKEST_SLIDE ? count : QUICKEST_SLIDE)),
		.latency_ns = malloc(count * sizeof(uint64_t)),
	};

	if (!schedule.latency_ns)
		err(1, "cannot keep %" PRIu64 " samples; lower `seconds`", count);
	for (uint64_t i = 0; i < count; i++) /* Takes the page faults. */
		schedule.latency_ns[i] = UINT64_MAX;
	prctl(PR_SET_TIMERSLACK, 1);
	return schedule;
}

/* The first is due one step after the start. */
static uint64_t due_ns(const struct schedule *schedule, uint64_t event)
{
	return schedule->start_ns + (uint64_t)((event + 1) * schedule->step_ns);
}

static void finish_event(struct schedule *schedule, uint64_t event, uint64_t at_ns)
{
	schedule->latency_ns[event] = at_ns - due_ns(schedule, event);
}

static void write_latency(FILE *file, uint64_t latency_ns)
{
	fprintf(file, "%" PRIu64 ".%03" PRIu64 "\n", latency_ns / 1000, latency_ns % 1000);
}

static void print_schedule(const struct schedule *schedule)
{
	printf("samples: %" PRIu64 "\n", schedule->count);
	/* The others were due at even steps between these times, on CLOCK_MONOTONIC. */
	printf("first_due_ns: %" PRIu64 "\nlast_due_ns: %" PRIu64 "\n", due_ns(schedule, 0),
	       due_ns(schedule, schedule->count - 1));
}

static void save_latencies(const struct schedule *schedule)
{
	FILE *file = fopen("latencies.txt", "w");

	if (!file)
		err(1, "latencies.txt");
	fputs("latency_us\n", file);
	for (uint64_t i = 0; i < schedule->count; i++)
		write_latency(file, schedule->latency_ns[i]);
	if (ferror(file) || fclose(file))
		err(1, "latencies.txt");
	print_schedule(schedule);
}
