/* SPDX-License-Identifier: MIT */
/* What the agent's commands share: their options, the clocks, and the way to fail. */
#ifndef COMMON_H
#define COMMON_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>
#include <time.h>

typedef uint32_t u32;
typedef uint64_t u64;

#define NS_PER_US	1000UL
#define NS_PER_MS	1000000UL
#define NS_PER_S	1000000000UL
#define MAX_CPUS	8192

#define ARRAY_SIZE(array)	(sizeof(array) / sizeof(*(array)))
#define LOAD(place)		__atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value)	__atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* The usage text in main.c describes these. */
struct options {
	const char *cpu_list, *msr_folder;
	int cpus[MAX_CPUS], cpu_count;
	u64 duration_ns, interval_ns, period_ns, threshold_ns, cycle_ns, deadline_ns;
	int hardware, notify_parent, until_eof, on_input, counter_optional;
	char **operands;
};

/* A command that catches SIGTERM sets this. */
extern volatile sig_atomic_t stop_asked;

struct timespec timespec_of(u64 time_ns);
u64 clock_ns(clockid_t clock);
u64 now_ns(void);
/* Returns how far @clock is ahead of CLOCK_MONOTONIC. */
long clock_offset_ns(clockid_t clock);
void sleep_ns(u64 time_ns);
void sleep_until_ns(u64 time_ns);
/* Sleeps for @time_ns. Returns true if --until-eof was given and the input ended before that. */
bool wait_for_eof(const struct options *options, u64 time_ns);
/* Sends SIGUSR1 to the parent, if --notify-parent was given. */
void notify_parent(const struct options *options);

/* Fills @text with the first line of a file. It is empty if there is no such file. */
void read_text(const char *path, char *text, size_t size);
/* Returns the number in a file, or that after its "=". Returns -1 if there is no file. */
long read_number(const char *path);
/* Fills @cpus, which has room for MAX_CPUS. Returns their number, or 0 if @list is no list. */
int parse_cpu_list(const char *list, int *cpus);
/* Moves this process to @cpu alone, at ordinary priority. */
bool pin_to_cpu(int cpu);

/* Maps a file, or memory if @fd is -1, so that children share it. */
void *map_shared(int fd, size_t size);
/* Writes out what was printed, and ends the program if nobody reads it. */
void flush_output(void);
/* Prints @what with the reason in errno, and exits. */
_Noreturn void die(const char *what);

#endif
