// SPDX-License-Identifier: MIT
/* The processor's count of SMIs, from the msr device or from perf, and the command `count`. */
#include "system.h"

#define MSR_SMI_COUNT	0x34
#define LONGEST_FOLDER	200

/* @event is TYPE,CONFIG,VOUCHED_FOR or a dash. */
struct counter_places counter_places(const char *devices, const char *event)
{
	struct counter_places places = { .devices = devices, .has_event = *event != '-' };

	places.type = next_number(&event);
	places.config = next_number(&event);
	places.vouched_for = next_number(&event);
	return places;
}

/* Pinned, as a counter that took turns with others would miss SMIs. */
struct perf_event_attr counter_attributes(const struct counter_places *places)
{
	return (struct perf_event_attr) {
		.size = PERF_ATTR_SIZE_VER5,
		.type = places->type,
		.config = places->config,
		.pinned = 1,
	};
}

static int open_device(const char *folder, int cpu)
{
	char path[LONGEST_FOLDER + 16], *end = path;

	while (*folder && end < path + LONGEST_FOLDER)
		*end++ = *folder++;
	*end++ = '/';
	for (int unit = 1000; unit; unit /= 10)
		if (cpu >= unit || unit == 1)
			*end++ = '0' + cpu / unit % 10;
	__builtin_memcpy(end, "/msr", sizeof("/msr"));
	return sys(open, path, 0);
}

struct counter open_counter(const struct counter_places *places, int cpu, bool own)
{
	struct perf_event_attr attributes = counter_attributes(places);
	struct counter device = { MSR, open_device(places->devices, cpu), false };
	struct counter event = { PERF, -1, places->vouched_for };

	/* The device comes first, for it shows whether the counter has ever moved. */
	read_counter(&device);
	if (device.trusted || !places->has_event)
		return device;
	event.fd = sys(perf_event_open, &attributes, -1, cpu, -1, 0);
	if (event.fd < 0 && own) {
		event.kind = PERF_OWN;
		event.fd = sys(perf_event_open, &attributes, 0, -1, -1, 0);
	}
	if (event.fd < 0)
		return device;
	sys(close, device.fd);
	return event;
}

u32 read_counter(struct counter *counter)
{
	u64 value = 0;

	if (counter->kind == NONE)
		return 0;
	if ((counter->kind == MSR ? sys(pread64, counter->fd, &value, sizeof(value), MSR_SMI_COUNT) :
				    sys(read, counter->fd, &value, sizeof(value))) != sizeof(value)) {
		sys(close, counter->fd);
		*counter = (struct counter) { NONE, -1, false };
	}
	counter->trusted |= (u32)value != 0;
	return value;
}

const char *counter_name(const struct counter *counter)
{
	static const char *const names[] = { "none", "msr", "perf", "perf-own" };

	return names[counter->kind];
}

/* Usage: count CPU. Answers each byte of input with: counter trusted value time_ns */
int count(const struct counter_places *places, char **arguments)
{
	int cpu = next_number((const char **)arguments);
	struct counter counter = { NONE, -1, false };
	char byte;

	while (sys(read, 0, &byte, 1) == 1) {
		u32 value;

		/* One may have come since, as when the module msr is loaded. */
		if (counter.kind == NONE)
			counter = open_counter(places, cpu, false);
		value = read_counter(&counter);
		put(counter_name(&counter));
		put_number(" ", counter.trusted);
		put_number(" ", value);
		put_number(" ", now_ns());
		put("\n");
		flush();
	}
	return 0;
}
