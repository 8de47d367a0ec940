// SPDX-License-Identifier: MIT
/*
 * Prints each hit of some kprobe events, with the SMI counter as it stood at that moment.
 *
 * Usage: trace CPUS ID,OFFSET...
 *
 * An event's fields begin at its OFFSET, and are WORDS numbers and then $comm. The lines are
 *	ready
 *	hit TIME_NS CPU THREAD SMIS WORDS... COMM
 *	lost TIME_NS		about then, a buffer was full
 *	until TIME_NS		all earlier hits have been printed
 * It sleeps until a buffer fills, so that it takes no time from the detector.
 */
#include <linux/resource.h>

#include "system.h"

#define WORDS		7
#define MOST_EVENTS	4
#define PAGE		4096
#define BUFFER		(128 * PAGE)

struct sample {
	struct perf_event_header header;
	u32 process, thread;
	u64 time_ns;
	u64 group_size, values[];	/* then the size of the raw data, and that */
};

static int cpus[MOST_CPUS], cpu_count, event_count;
static struct perf_event_mmap_page *buffers[MOST_CPUS];
static struct pollfd waits[MOST_CPUS + 1];
static struct {
	u64 id, offset;
} events[MOST_EVENTS];

static long open_event(struct perf_event_attr *attributes, int cpu, long leader)
{
	long fd;

	attributes->use_clockid = 1;
	attributes->clockid = CLOCK_MONOTONIC;
	attributes->read_format = PERF_FORMAT_GROUP;
	fd = sys(perf_event_open, attributes, -1, cpu, leader, 0);
	if (fd < 0)
		die(leader < 0 ? "perf gives no SMI counter" : "perf refuses the probes", fd);
	return fd;
}

/* A sample of any member of a group reads all of it, and so the counter that leads it. */
static void open_group(const struct counter_places *places, int n)
{
	struct perf_event_attr counter = counter_attributes(places);
	long leader, err = 0;

	counter.disabled = 1;
	leader = open_event(&counter, cpus[n], -1);
	for (int event = 0; event < event_count && !err; event++) {
		struct perf_event_attr probe = {
			.size = PERF_ATTR_SIZE_VER5,
			.type = PERF_TYPE_TRACEPOINT,
			.config = events[event].id,
			.sample_period = 1,
			.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_READ |
				       PERF_SAMPLE_RAW,
			.watermark = 1,
			.wakeup_watermark = BUFFER / 4,
		};
		long fd = open_event(&probe, cpus[n], leader);

		if (event) {
			err = sys(ioctl, fd, PERF_EVENT_IOC_SET_OUTPUT, waits[n].fd);
		} else {
			waits[n] = (struct pollfd) { fd, POLLIN, 0 };
			buffers[n] = map(fd, PAGE + BUFFER);
		}
	}
	err = err ?: sys(ioctl, leader, PERF_EVENT_IOC_ENABLE, 0);
	if (err)
		die("perf cannot start the probes", err);
}

static void print_hit(const struct sample *sample, int cpu)
{
	const unsigned char *raw = (const void *)(sample->values + sample->group_size) + sizeof(u32);
	const u32 *words = NULL;
	char name[17] = "";

	for (int event = 0; event < event_count; event++)
		if (events[event].id == *(const __u16 *)raw)
			words = (const void *)(raw + events[event].offset);
	if (!words)
		return;
	put_number("hit ", sample->time_ns);
	put_number(" ", cpu);
	put_number(" ", sample->thread);
	put_number(" ", sample->values[0]);
	for (int word = 0; word < WORDS; word++)
		put_number(" ", words[word]);
	/* A string's field has its length and its place. */
	for (u32 at = 0; at < MIN(words[WORDS] >> 16, sizeof(name) - 1); at++) {
		unsigned char letter = raw[(words[WORDS] & 0xffff) + at];

		name[at] = letter && letter < ' ' ? '?' : letter;
	}
	put(" ");
	put(name);
	put("\n");
}

static void drain(struct perf_event_mmap_page *buffer, int cpu)
{
	const u64 *data = (const void *)buffer + PAGE;
	u64 head = LOAD(buffer->data_head), tail = buffer->data_tail, time_ns = 0;
	static u64 record[0x10000 / 8];
	const struct sample *sample = (const void *)record;
	bool was_full = head - tail > BUFFER - PAGE;

	for (; tail < head; tail += sample->header.size) {
		record[0] = data[tail % BUFFER / 8];
		for (u64 at = 8; at < sample->header.size; at += 8)
			record[at / 8] = data[(tail + at) % BUFFER / 8];
		if (sample->header.type == PERF_RECORD_SAMPLE) {
			print_hit(sample, cpu);
			time_ns = sample->time_ns;
		} else if (sample->header.type == PERF_RECORD_LOST) {
			was_full = true;
		}
	}
	STORE(buffer->data_tail, tail);
	if (was_full) {
		put_number("lost ", time_ns);
		put("\n");
	}
}

int trace_calls(const struct counter_places *places, char **arguments)
{
	const char **words = (const char **)arguments;
	struct rlimit files = { 0, 0 };

	if (!places->has_event)
		die("perf gives no SMI counter", -2);
	sys(getrlimit, RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	sys(setrlimit, RLIMIT_NOFILE, &files);
	cpu_count = read_cpus(*words++, cpus);
	for (; *words && event_count < MOST_EVENTS; words++, event_count++) {
		events[event_count].id = next_number(words);
		events[event_count].offset = next_number(words);
	}
	for (int n = 0; n < cpu_count; n++)
		open_group(places, n);
	waits[cpu_count] = (struct pollfd) { 0, POLLIN, 0 };
	put("ready\n");
	flush();

	while (!waits[cpu_count].revents) {
		u64 until_ns;

		sys(poll, waits, cpu_count + 1, -1);
		until_ns = now_ns();
		for (int n = 0; n < cpu_count; n++) {
			drain(buffers[n], cpus[n]);
			if (waits[n].revents & ~POLLIN)	/* its CPU has gone offline */
				waits[n].fd = -1;
		}
		put_number("until ", until_ns);
		put("\n");
		flush();
	}
	return 0;
}
