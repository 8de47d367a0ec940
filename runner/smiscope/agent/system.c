// SPDX-License-Identifier: MIT
/*
 * The agent: what must be done on a target in machine code, where there may be no compiler.
 *
 * Usage: agent spin|count|trace MSR_FOLDER PERF_EVENT ARGUMENTS...
 *        agent clock
 *
 * It only ever reads the counter. This file has its start and its input and output.
 */
#include <linux/prctl.h>

#include "system.h"

static char output[1 << 16];
static size_t filled;
static int output_fd = 1;

u64 time_on(int clock)
{
	u64 time[2] = { 0, 0 };

	sys(clock_gettime, clock, time);
	return time[0] * NS_PER_S + time[1];
}

u64 now_ns(void)
{
	return time_on(CLOCK_MONOTONIC);
}

void *map(int fd, size_t size)
{
	long address = sys(mmap, 0, size, PROT_READ_WRITE,
			   MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	if (address < 0)
		die("Cannot get memory", address);
	return (void *)address;
}

void flush(void)
{
	for (size_t sent = 0; sent < filled;) {
		long done = sys(write, output_fd, output + sent, filled - sent);

		if (done < 0 && done != -EINTR)
			sys(exit_group, 1);
		sent += MAX(done, 0);
	}
	filled = 0;
}

void put(const char *text)
{
	for (; *text; output[filled++] = *text++)
		if (filled == sizeof(output))
			flush();
}

void put_number(const char *before, u64 number)
{
	char digits[21], *first = digits + 20;

	*first = '\0';
	do
		*--first = '0' + number % 10;
	while (number /= 10);
	put(before);
	put(first);
}

_Noreturn void die(const char *what, long err)
{
	filled = 0;
	output_fd = 2;
	put(what);
	put_number(" (errno ", -err);
	put(").\n");
	flush();
	for (;;)
		sys(exit_group, 1);
}

u64 next_number(const char **text)
{
	u64 number = 0;

	for (; **text >= '0' && **text <= '9'; ++*text)
		number = 10 * number + **text - '0';
	*text += **text != '\0';
	return number;
}

int read_cpus(const char *text, int *cpus)
{
	int found = 0;

	while (*text) {
		u64 first = next_number(&text), last = text[-1] == '-' ? next_number(&text) : first;

		for (; first <= last && first < MOST_CPUS && found < MOST_CPUS; first++)
			cpus[found++] = first;
	}
	return found;
}

__attribute__((used)) static void start(long *stack)
{
	char **argv = (char **)(stack + 1);
	struct counter_places places;
	int status = 0;

	sys(prctl, PR_SET_NAME, "smiscope-agent");
	if (stack[0] == 2) {
		status = tell_time();
	} else if (stack[0] < 5) {
		put("smiscope agent " SOURCES "\n");
	} else {
		places = counter_places(argv[2], argv[3]);
		status = (*argv[1] == 's' ? spin : *argv[1] == 'c' ? count : trace_calls)(&places,
											  argv + 4);
	}
	flush();
	sys(exit_group, status);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi; and $-16, %rsp; call start");
