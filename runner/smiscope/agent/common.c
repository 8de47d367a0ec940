// SPDX-License-Identifier: MIT
/* The clocks, waiting, input and output of the agent's commands. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"

volatile sig_atomic_t stop_asked;
static pid_t first_parent;

__attribute__((constructor)) static void remember_parent(void)
{
	first_parent = getppid();
}

struct timespec timespec_of(u64 time_ns)
{
	return (struct timespec) { time_ns / NS_PER_S, time_ns % NS_PER_S };
}

u64 clock_ns(clockid_t clock)
{
	struct timespec time = { 0, 0 };

	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

u64 now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

long clock_offset_ns(clockid_t clock)
{
	u64 taken_ns = -1, offset_ns = 0;

	/* A reading that was interrupted is of no use. */
	for (int tries = 0; tries < 8 && taken_ns > 10 * NS_PER_US; tries++) {
		u64 before_ns = now_ns(), time_ns = clock_ns(clock), after_ns = now_ns();

		if (after_ns - before_ns < taken_ns) {
			taken_ns = after_ns - before_ns;
			offset_ns = time_ns - before_ns - taken_ns / 2;
		}
	}
	return offset_ns;
}

void sleep_until_ns(u64 time_ns)
{
	struct timespec time = timespec_of(time_ns);

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

void sleep_ns(u64 time_ns)
{
	struct timespec time = timespec_of(time_ns);

	nanosleep(&time, NULL);
}

bool wait_for_eof(const struct options *options, u64 time_ns)
{
	struct pollfd input = { options->until_eof ? STDIN_FILENO : -1, POLLIN, 0 };
	struct timespec time = timespec_of(time_ns);

	return ppoll(&input, 1, &time, NULL) > 0;
}

void notify_parent(const struct options *options)
{
	/* If the script has died, the parent is now some init, which must get no signal. */
	if (options->notify_parent && first_parent > 1 && getppid() == first_parent)
		kill(first_parent, SIGUSR1);
}

void read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY);
	ssize_t length = read(fd, text, size - 1);

	close(fd);
	text[MAX(length, 0)] = 0;
	text[strcspn(text, "\n")] = 0;
}

long read_number(const char *path)
{
	char text[64];

	read_text(path, text, sizeof(text));
	return *text ? strtol(strchr(text, '=') ? strchr(text, '=') + 1 : text, NULL, 0) : -1;
}

int parse_cpu_list(const char *list, int *cpus)
{
	char *end = (char *)list - 1;
	int count = 0;

	do {
		const char *start = end + 1;
		u64 first = strtoul(start, &end, 10), last = first;

		if (end > start && *end == '-')
			last = strtoul(start = end + 1, &end, 10);
		if (end == start || (*end && *end != ',') || last < first || last >= MAX_CPUS ||
		    count + last - first >= MAX_CPUS)
			return 0;
		while (first <= last)
			cpus[count++] = first++;
	} while (*end);
	return count;
}

bool pin_to_cpu(int cpu)
{
	u64 mask[MAX_CPUS / 64] = { 0 };
	int priority = 0;

	mask[cpu / 64] = 1UL << cpu % 64;
	/* musl's own sched_setscheduler() does nothing. */
	return !syscall(SYS_sched_setscheduler, 0, SCHED_OTHER, &priority) &&
	       !sched_setaffinity(0, sizeof(mask), (void *)mask);
}

void *map_shared(int fd, size_t size)
{
	int flags = MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0);
	void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);

	if (address == MAP_FAILED)
		die("Cannot get memory");
	return address;
}

void flush_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		die("Cannot write the output");
}

_Noreturn void die(const char *what)
{
	if (errno)
		fprintf(stderr, "%s (%s).\n", what, strerror(errno));
	else
		fprintf(stderr, "%s.\n", what);
	_exit(1);
}
