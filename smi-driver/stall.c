// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stall generator. This is not an SMI: every CPU spins with interrupts off.
 *
 * Each CPU times its own stall from the moment it is interrupted, so none ever waits
 * for another and a CPU that is slow to answer cannot hang the rest. The price is that
 * they start one after another, and that a slow one skips stalls; status shows both.
 */
#include <linux/percpu.h>
#include <linux/rcupdate.h>
#include <linux/smp.h>

#include "clock.h"
#include "counter.h"
#include "detector_watch.h"
#include "generator.h"
#include "stall.h"

#define FINAL_STRETCH_NS (20 * NSEC_PER_USEC)

static DEFINE_PER_CPU(call_single_data_t, call);
static u64 stall_ticks;

/* RDTSC and PAUSE are slow to emulate, so it idles without them until the end is near. */
static u64 spin(u64 start_tsc, u64 ticks)
{
	u64 final_ticks = smi_ns_to_ticks(FINAL_STRETCH_NS);
	u64 elapsed;
	int i;

	while ((elapsed = rdtsc() - start_tsc) < ticks)
		for (i = 0; i < 256 && ticks - elapsed > final_ticks; i++)
			barrier();
	return elapsed;
}

/* Interrupts off. */
static void stall_this_cpu(u64 start_tsc, struct smi_event *event)
{
	u32 before, after = 0;
	bool counted = smi_counter_read(&before);
	u64 ticks = READ_ONCE(stall_ticks);

	/* A sham's stall has no length, so the detector must not take it for a gap. */
	if (ticks)
		ticks = spin(start_tsc, ticks);
	counted = counted && smi_counter_read(&after);
	event->start_tsc = start_tsc;
	event->length_ns = smi_ticks_to_ns(ticks);
	event->count_delta = counted ? after - before : SMI_UNKNOWN;
	smi_detector_add_pause(start_tsc, start_tsc + ticks, counted ? after - before : 0);
}

static void stall_other_cpu(void *unused)
{
	struct smi_event event;

	stall_this_cpu(rdtsc_ordered(), &event);
}

/* With interrupts off here, no CPU can finish going offline. */
void smi_stall(u64 duration_ns, struct smi_event *event, struct smi_progress *progress)
{
	u64 start_tsc = rdtsc_ordered(), spread_ns;
	int cpu;

	WRITE_ONCE(stall_ticks, smi_ns_to_ticks(duration_ns));
	for_each_online_cpu(cpu) {
		call_single_data_t *csd = per_cpu_ptr(&call, cpu);

		/* It declines if that CPU has yet to begin the last stall. */
		if (cpu != smp_processor_id() && smp_call_function_single_async(cpu, csd))
			progress->stall_declined++;
	}
	spread_ns = smi_ticks_to_ns(rdtsc_ordered() - start_tsc);
	progress->stall_spread_max_ns = max(progress->stall_spread_max_ns, spread_ns);
	stall_this_cpu(start_tsc, event);
}

static const char *stall_fire(const struct smi_settings *settings, struct smi_event *event,
			      struct smi_progress *progress)
{
	smi_stall(settings->duration_ns, event, progress);
	return NULL;
}

static int stall_check_machine(struct smi_error *error)
{
	return 0;
}

const struct smi_generator smi_stall_generator = {
	.check_machine = stall_check_machine,
	.fire = stall_fire,
	.no_overhead = true,
};

void smi_stall_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(call, cpu).func = stall_other_cpu;
}

void smi_stall_exit(void)
{
	/* Every CPU has then taken up its queued calls, and RCU waits out those still running. */
	kick_all_cpus_sync();
	synchronize_rcu();
}
