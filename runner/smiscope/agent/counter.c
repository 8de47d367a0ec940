// SPDX-License-Identifier: MIT
/* Finds, opens and reads the processor's count of SMIs. */
#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counter.h"
#include "holder.h"

#define MSR_SMI_COUNT	0x34
#define AMD_LS_SMI_RX	0x2b
#define MSR_PMU		"/sys/bus/event_source/devices/msr"
/* A live event's running time never stands still for this long. */
#define MAX_FROZEN_NS	(100 * NS_PER_MS)

/* Returns 0 before Zen or for another vendor, 1 for Zen 1, and 2 from Zen 2 on. */
static int zen_generation(void)
{
	u32 eax, ebx, ecx, edx, family, model;

	__cpuid(0, eax, ebx, ecx, edx);
	if (ebx != signature_AMD_ebx || ecx != signature_AMD_ecx || edx != signature_AMD_edx)
		return 0;
	__cpuid(1, eax, ebx, ecx, edx);
	family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
	model = (eax >> 4 & 0xf) | (eax >> 12 & 0xf0);
	if (family < 0x17)
		return 0;
	return family > 0x17 || model >= 0x30 ? 2 : 1;
}

bool find_perf_event(struct perf_event_attr *attributes)
{
	long type = read_number(MSR_PMU "/type"), config = read_number(MSR_PMU "/events/smi");
	bool is_listed = type >= 0 && config >= 0;

	/* It is pinned, as a counter that took turns with others would miss SMIs. */
	*attributes = (struct perf_event_attr) {
		.size = PERF_ATTR_SIZE_VER5,
		.type = is_listed ? type : PERF_TYPE_RAW,
		.config = is_listed ? config : AMD_LS_SMI_RX,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
		.pinned = 1,
	};
	return is_listed || zen_generation();
}

int open_perf_event(struct perf_event_attr *attributes, int pid, int cpu, int leader)
{
	return syscall(SYS_perf_event_open, attributes, pid, cpu, leader, 0);
}

struct counter open_counter(const struct options *options, int cpu, bool own)
{
	struct counter device = { .kind = MSR, .perf_errno = ENODEV }, event = { .kind = PERF };
	struct perf_event_attr attributes;
	char path[PATH_MAX];

	/* The device comes first, for it shows whether the counter has ever moved. */
	snprintf(path, sizeof(path), "%s/%d/msr", options->msr_folder ?: "/dev/cpu", cpu);
	device.fd = open(path, O_RDONLY);
	read_counter(&device);
	if (device.trusted || options->msr_folder || !find_perf_event(&attributes))
		return device;
	event.fd = open_perf_event(&attributes, -1, cpu, -1);
	device.perf_errno = errno;
	/* Opening a process's own event waits for RCU. */
	if (event.fd < 0 && own && !rcu_is_starved()) {
		event.kind = PERF_OWN;
		event.fd = open_perf_event(&attributes, 0, -1, -1);
	}
	if (event.fd < 0)
		return device;
	close(device.fd);
	/* On hardware, the 0 of an event that the processor is known to have is a count. */
	event.trusted = options->hardware &&
			(attributes.type != PERF_TYPE_RAW || zen_generation() >= 2);
	return event;
}

/*
 * When a CPU goes offline, as in a suspend, perf detaches its events for good but goes on giving
 * their last values. Only the running time shows that.
 */
static bool read_event(struct counter *counter, u64 *value)
{
	struct {
		u64 value, running_ns;
	} reading;

	if (read(counter->fd, &reading, sizeof(reading)) != sizeof(reading))
		return false;
	if (reading.running_ns != counter->running_ns)
		counter->frozen_since_ns = 0;
	else if (!counter->frozen_since_ns)
		counter->frozen_since_ns = now_ns();
	else if (now_ns() - counter->frozen_since_ns > MAX_FROZEN_NS)
		return false;
	counter->running_ns = reading.running_ns;
	*value = reading.value;
	return true;
}

u32 read_counter(struct counter *counter)
{
	u64 value = 0;

	if (counter->kind == NONE)
		return 0;
	if (counter->kind == MSR ?
	    pread(counter->fd, &value, sizeof(value), MSR_SMI_COUNT) != sizeof(value) :
	    !read_event(counter, &value)) {
		close(counter->fd);
		*counter = (struct counter) { .fd = -1, .perf_errno = counter->perf_errno };
		return 0;
	}
	counter->trusted |= (u32)value != 0;
	return value;
}

const char *counter_name(const struct counter *counter)
{
	static const char *const names[] = { "none", "msr", "perf", "perf-own" };

	return names[counter->kind];
}
