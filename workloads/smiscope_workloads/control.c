// SPDX-License-Identifier: MIT
/*
 * A periodic task at real-time priority. Each cycle is timed from its release to the end of its
 * work. No cycle is skipped: late ones run back to back until the task has caught up.
 *
 * Usage: control PERIOD_NS WORK_NS CPU PRIORITY CYCLES [live]
 *
 * With `live`, an ordinary thread on the CPUs that the program began on saves the latencies so far.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "schedule.h"

#define CLOCK_READS 1000

/* The longest time between two readings of the clock that is still work, and no interruption. */
static uint64_t longest_step_ns(void)
{
	uint64_t shortest_ns = UINT64_MAX, last_ns = now_ns();

	for (int i = 0; i < CLOCK_READS; i++) {
		uint64_t step_ns = now_ns() - last_ns;

		last_ns += step_ns;
		if (step_ns && step_ns < shortest_ns)
			shortest_ns = step_ns;
	}
	if (shortest_ns > 20000)
		errx(1, "the clock is too coarse to time a cycle; use the clocksource tsc");
	return 2 * shortest_ns + 500;
}

/* Neither the clock nor the CPU time can measure work, as both run on through an SMI. */
static uint64_t work(uint64_t work_ns, uint64_t longest_ns)
{
	uint64_t last_ns = now_ns();

	for (uint64_t done_ns = 0; done_ns < work_ns;) {
		uint64_t step_ns = now_ns() - last_ns;

		last_ns += step_ns;
		done_ns += step_ns < longest_ns ? step_ns : longest_ns;
	}
	return last_ns;
}

static void set_priority(int priority)
{
	struct sched_param wanted = { .sched_priority = priority };

	if (sched_setscheduler(0, priority ? SCHED_FIFO : SCHED_OTHER, &wanted))
		err(1, "cannot run at real-time priority; its cgroup may need cpu.rt_runtime_us");
}

static void move_to(int cpu)
{
	cpu_set_t *only = CPU_ALLOC(cpu + 1);
	size_t size = CPU_ALLOC_SIZE(cpu + 1);

	if (!only)
		err(1, "CPU_ALLOC");
	CPU_ZERO_S(size, only);
	CPU_SET_S(cpu, size, only);
	if (sched_setaffinity(0, size, only))
		err(1, "cannot run on CPU %d; set `cpu` to another", cpu);
	CPU_FREE(only);
}

/* As real-time programs do. It lasts while the file is open. */
static void forbid_deep_sleep(void)
{
	int32_t most_us = 0;
	int file = open("/dev/cpu_dma_latency", O_WRONLY);

	if (file < 0 || write(file, &most_us, sizeof(most_us)) < 0)
		warn("/dev/cpu_dma_latency");
}

static bool has_ended;

/* What this writes is the beginning of what save_latencies will write. */
static void *save_as_they_come(void *argument)
{
	const struct schedule *cycles = argument;
	FILE *file = fopen("latencies.txt", "w");
	uint64_t saved = 0, latency_ns;

	if (!file || fputs("latency_us\n", file) < 0)
		err(1, "latencies.txt");
	while (!__atomic_load_n(&has_ended, __ATOMIC_RELAXED)) {
		sleep(1);
		for (; saved < cycles->count; saved++) {
			latency_ns = __atomic_load_n(&cycles->latency_ns[saved], __ATOMIC_ACQUIRE);
			if (latency_ns == UINT64_MAX)
				break;
			if (!saved)
				print_schedule(cycles);
			write_latency(file, latency_ns);
		}
		fflush(stdout);
		fflush(file);
	}
	fclose(file);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 6 && argc != 7)
		errx(2, "usage: control PERIOD_NS WORK_NS CPU PRIORITY CYCLES [live]");

	struct schedule cycles = new_schedule(strtoull(argv[5], NULL, 10), atof(argv[1]));
	uint64_t work_ns = strtoull(argv[2], NULL, 10), longest_ns;
	int priority = atoi(argv[4]);
	bool is_live = argc == 7;
	pthread_t saver;

	if (is_live && (errno = pthread_create(&saver, NULL, save_as_they_come, &cycles)))
		err(1, "cannot start a thread");
	move_to(atoi(argv[3]));
	forbid_deep_sleep();
	if (mlockall(MCL_CURRENT | MCL_FUTURE))
		err(1, "cannot lock its memory");
	longest_ns = longest_step_ns();

	/* At ordinary priority, so that the shell which marks the timed window goes first. */
	fputs("begin\n", stderr);
	set_priority(priority);
	cycles.start_ns = now_ns();
	for (uint64_t cycle = 0; cycle < cycles.count; cycle++) {
		struct timespec release = as_timespec(due_ns(&cycles, cycle));

		while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &release, NULL) == EINTR)
			;
		finish_event(&cycles, cycle, work(work_ns, longest_ns));
	}
	set_priority(0);
	fputs("end\n", stderr);

	__atomic_store_n(&has_ended, true, __ATOMIC_RELAXED);
	if (is_live)
		pthread_join(saver, NULL);
	save_latencies(&cycles);
	return 0;
}
