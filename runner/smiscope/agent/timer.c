// SPDX-License-Identifier: MIT
/*
 * The sampler has two timers. perf's cpu-clock reads the SMI counter inside its own interrupt and
 * wakes nobody, at a quarter of the cost of a thread. The thread is for a counter that only the
 * msr device gives.
 *
 * perf throttles an event that fires too often between two timer ticks, and an idle CPU has next
 * to no ticks. So each round includes a sleep that only a tick can end. If perf throttles the event
 * all the same, or loses samples, the rest of that round has none.
 */
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "timer.h"

#define PAGE		4096
/* This is the most that perf gives a user without CAP_IPC_LOCK. */
#define BUFFER		(128 * PAGE)
#define MIN_ROUND_NS	(20 * NS_PER_MS)
#define MAX_ROUND_NS	(3 * NS_PER_S)
#define MIN_SAMPLES	20
#define MAX_SAMPLES	4000
#define MAX_READ_NS	(20 * NS_PER_US)
#define MAX_TRIES	8
#define __unused	__attribute__((unused))
#define SAMPLE_SIZE	40

_Static_assert(BUFFER / SAMPLE_SIZE + 2 < ARRAY_SIZE(((struct round *)0)->readings),
	       "A round must have room for all that perf's buffer can hold.");

static int group_counter, cpu_clock, idle_sockets[2];
static struct perf_event_mmap_page *buffer;
/* The group's counter may stop while it is throttled, so each round sets it against the other. */
static u32 group_offset;

static bool has_room(const struct round *round)
{
	return round->count < (int)ARRAY_SIZE(round->readings) - 1;
}

/* Returns the first time after @time_ns at which a sample is due. */
static u64 next_due_ns(const struct round *round, u64 time_ns)
{
	return time_ns + round->period_ns - (time_ns - round->started_ns) % round->period_ns;
}

struct reading read_now(struct counter *counter)
{
	struct reading now = { .late_ns = UNTIMED, .smis = read_counter(counter) };
	u32 before;
	int tries = 0;

	do {
		before = now.smis;
		now.time_ns = now_ns();
		now.smis = read_counter(counter);
	} while (now.smis != before && ++tries < MAX_TRIES);
	return now;
}

u64 max_round_ns(const struct options *options)
{
	long rate = read_number("/proc/sys/kernel/perf_event_max_sample_rate");
	struct timespec tick;
	u64 samples, round_ns;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	samples = MIN(MAX(rate, 0) * tick.tv_nsec / NS_PER_S, MAX_SAMPLES);
	round_ns = MAX(MAX(samples * 15 / 16, MIN_SAMPLES) * options->period_ns, MIN_ROUND_NS);
	return MIN(round_ns, MIN(MAX(options->interval_ns, NS_PER_S), MAX_ROUND_NS));
}

static void start_perf(struct round *round, struct counter *counter)
{
	struct reading *first = round->readings;
	u64 value[2] = { 0, 0 };

	for (int tries = 0; tries < MAX_TRIES; tries++) {
		round->started_ns = now_ns();
		ioctl(cpu_clock, PERF_EVENT_IOC_PERIOD, &round->period_ns);
		first->smis = read_counter(counter);
		first->time_ns = now_ns();
		if (read(group_counter, value, sizeof(value)) != sizeof(value))
			break;
		group_offset = first->smis - value[0];
		/* The timer's phase is known only if none of this was held up. */
		if (first->smis == read_counter(counter) &&
		    first->time_ns - round->started_ns < round->period_ns * 3 / 4)
			return;
	}
	*first = read_now(counter);
	round->started_ns = 0;
}

static void collect_perf(struct round *round, struct counter *counter __unused, u64 until_ns)
{
	const void *data = (const void *)buffer + PAGE;
	const u64 period_ns = round->period_ns, first_ns = round->readings[0].time_ns;
	const u32 offset = group_offset;
	struct reading *next = round->readings + 1;
	u64 head, tail = buffer->data_tail, due_ns = next_due_ns(round, first_ns);
	char byte;

	/* A socket's timeout is counted in ticks. A signal ends either sleep. */
	recv(idle_sockets[0], &byte, 1, 0);
	if (!stop_asked)
		sleep_until_ns(until_ns);
	head = LOAD(buffer->data_head);
	for (tail = round->started_ns ? tail : head; tail < head;) {
		const struct perf_event_header *header = data + tail % BUFFER;
		u64 time_ns = *(const u64 *)(data + (tail + 8) % BUFFER);

		/* A sample has its time, the size of the group, and each member's value. */
		if (header->type == PERF_RECORD_SAMPLE && time_ns >= due_ns) {
			u32 smis = *(const u32 *)(data + (tail + 24) % BUFFER) + offset;

			*next++ = (struct reading) { time_ns, time_ns - due_ns, smis };
			due_ns += ((time_ns - due_ns) / period_ns + 1) * period_ns;
		} else if (header->type == PERF_RECORD_LOST ||
			   (header->type == PERF_RECORD_THROTTLE && time_ns > round->started_ns)) {
			break;
		}
		tail += header->size;
	}
	round->count = next - round->readings;
	STORE(buffer->data_tail, head);
}

static bool open_perf(const struct options *options, int cpu)
{
	struct perf_event_attr leader, member = {
		.size = PERF_ATTR_SIZE_VER5,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = options->period_ns,
		.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_READ,
		.read_format = PERF_FORMAT_GROUP,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	struct timeval one_tick = { .tv_usec = 1 };

	if (options->msr_folder || !find_perf_event(&leader))
		return false;
	leader.use_clockid = leader.disabled = 1;
	leader.clockid = CLOCK_MONOTONIC;
	group_counter = open_perf_event(&leader, -1, cpu, -1);
	if (group_counter < 0 || (cpu_clock = open_perf_event(&member, -1, cpu, group_counter)) < 0)
		return false;
	buffer = mmap(NULL, PAGE + BUFFER, PROT_READ | PROT_WRITE, MAP_SHARED, cpu_clock, 0);
	return buffer != MAP_FAILED && !socketpair(AF_UNIX, SOCK_DGRAM, 0, idle_sockets) &&
	       !setsockopt(idle_sockets[0], SOL_SOCKET, SO_RCVTIMEO, &one_tick, sizeof(one_tick)) &&
	       !ioctl(group_counter, PERF_EVENT_IOC_ENABLE, 0);
}

static void start_thread(struct round *round, struct counter *counter)
{
	round->readings[0] = read_now(counter);
	round->started_ns = round->readings[0].time_ns;
}

static void collect_thread(struct round *round, struct counter *counter, u64 until_ns)
{
	u64 due_ns = next_due_ns(round, round->started_ns);

	while (due_ns <= until_ns && has_room(round) && !stop_asked) {
		u64 time_ns, after_ns;
		u32 smis;

		sleep_until_ns(due_ns);
		time_ns = now_ns();
		smis = read_counter(counter);
		after_ns = now_ns();
		/* An SMI that this reading counts may have come after the first time was taken. */
		if (smis != round->readings[round->count - 1].smis && after_ns - time_ns > MAX_READ_NS)
			time_ns = after_ns;
		if (time_ns >= due_ns)
			round->readings[round->count++] = (struct reading) { time_ns, time_ns - due_ns, smis };
		due_ns = next_due_ns(round, time_ns);
	}
	if (!stop_asked && has_room(round))
		sleep_until_ns(until_ns);
}

static void collect_nothing(struct round *round __unused, struct counter *counter __unused, u64 until_ns)
{
	sleep_until_ns(until_ns);
}

const struct timer *open_timer(const struct options *options, int cpu, struct counter *counter)
{
	static const struct timer perf = { "perf", start_perf, collect_perf },
				  thread = { "thread", start_thread, collect_thread },
				  none = { "none", start_thread, collect_nothing };
	int priority = 1;

	if (counter->kind == NONE)
		return &none;
	if (open_perf(options, cpu))
		return &perf;
	/* The lowest real-time priority keeps ordinary tasks out of the noise, and delays no other. */
	syscall(SYS_sched_setscheduler, 0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority);
	prctl(PR_SET_TIMERSLACK, 1);
	return &thread;
}
