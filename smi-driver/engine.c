// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs one generator at a time.
 *
 * Some firmware serves SMIs from CPU 0 only, so they are raised there. All state in this
 * file is touched only on that CPU with interrupts off, which is its lock: commands and
 * readers get there by a cross-call.
 *
 * The timer does not raise the SMI itself but queues an irq_work. A long pause inside the
 * timer interrupt would trip the kernel's hang detection, which then delays every timer.
 */
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/sizes.h>
#include <linux/smp.h>

#include "clock.h"
#include "compat.h"
#include "counter.h"
#include "detector_watch.h"
#include "engine.h"
#include "replay.h"
#include "schedule.h"

#define NEVER ((u64)KTIME_MAX)

const struct smi_generator *const smi_generators[SMI_GENERATORS] = {
	[SMI_DELAY] = &smi_delay_generator,
	[SMI_BLACKBOX] = &smi_blackbox_generator,
	[SMI_CHIPSET] = &smi_chipset_generator,
	[SMI_STALL] = &smi_stall_generator,
	[SMI_INTEGRITY] = &smi_integrity_generator,
	[SMI_SHAM] = &smi_sham_generator,
};

static struct {
	const struct smi_generator *generator;	/* NULL when stopped */
	const char *stopped_by;
	struct smi_settings settings;
	struct smi_caps caps;
	struct smi_schedule schedule;
	struct smi_replay replay;	/* in its place, for a trace */
	struct smi_progress progress;
	bool steady;	/* each pause is due one period after the last */
	bool waiting;	/* for the detector */
	u64 timeout_ns;
	u64 started_raw_ns;
	u64 stopped_raw_ns;
} run;

/* CPU 0's counter, widened from 32 bits. */
static u64 wide_count;
static u32 last_count;

static struct hrtimer timer;
static struct irq_work work;
static DECLARE_COMPLETION(stopped);

static u64 read_wide_count(void)
{
	u32 count;

	if (!smi_counter_read(&count))
		return SMI_UNKNOWN;
	wide_count += (u32)(count - last_count);
	last_count = count;
	return wide_count;
}

static void stop(const char *reason)
{
	if (!run.generator)
		return;
	hrtimer_try_to_cancel(&timer);
	if (run.generator->disarm)
		run.generator->disarm(&run.progress);
	smi_detector_expect(0, false);
	run.generator = NULL;
	run.stopped_by = reason;
	run.stopped_raw_ns = ktime_get_raw_ns();
	complete(&stopped);
}

static void stop_or_continue(const char *reason)
{
	u64 next_ns = min(run.progress.due_ns, run.timeout_ns);

	if (reason) {
		stop(reason);
		return;
	}
	if (run.generator->fire)
		smi_detector_expect(run.progress.due_ns, run.settings.imitates == SMI_STALL);
	if (!hrtimer_is_queued(&timer) || hrtimer_get_expires(&timer) != next_ns)
		hrtimer_start(&timer, next_ns, HRTIMER_MODE_ABS_PINNED_HARD);
}

static const char *raise_pause(const struct smi_settings *settings, struct smi_event *event)
{
	const char *reason;

	event->start_ns = ktime_get_raw_ns();
	reason = run.generator->fire(settings, event, &run.progress);
	if (reason)
		return reason;
	smi_events_add(event);
	run.progress.smm_ns += event->length_ns;
	/* At the top rate the counter wraps in five days, whether or not anyone reads status. */
	if (!(smi_events_added() % SZ_1M))
		read_wide_count();
	return NULL;
}

/* A sham skips each pause, but plans what follows as if the pause had taken its time. */
static u64 skipped_ns(const struct smi_settings *pause)
{
	return run.settings.generator == SMI_SHAM ? pause->duration_ns : 0;
}

static void follow_replay(void)
{
	run.progress.due_ns = run.waiting ? NEVER : run.replay.due_ns;
	run.progress.missed = run.replay.missed;
	run.progress.too_short = run.replay.too_short;
	run.progress.too_close = run.replay.too_close;
	run.progress.overhead_ns = smi_overhead_ns(&run.replay.overhead);
}

static const char *play(u64 now_ns)
{
	struct smi_settings pause = {
		.imitates = run.settings.imitates,
		.duration_ns = smi_replay_take(&run.replay, now_ns),
	};
	struct smi_event event;
	const char *reason;

	if (pause.duration_ns) {
		reason = raise_pause(&pause, &event);
		if (reason)
			return reason;
		smi_replay_advance(&run.replay, ktime_get_ns() + skipped_ns(&pause),
				   pause.duration_ns, event.length_ns + skipped_ns(&pause));
	}
	follow_replay();
	return NULL;
}

static const char *fire(u64 now_ns)
{
	struct smi_schedule *schedule = &run.schedule;
	struct smi_event event;
	const char *reason;
	u64 busy_ns;

	smi_schedule_catch_up(schedule, now_ns);
	run.progress.missed = schedule->missed;
	reason = raise_pause(&run.settings, &event);
	if (reason)
		return reason;

	busy_ns = schedule->busy_ns + event.length_ns;
	smi_schedule_advance(schedule, ktime_get_ns() + skipped_ns(&run.settings),
			     event.length_ns + skipped_ns(&run.settings));
	run.progress.due_ns = schedule->due_ns;
	if (run.settings.once && !schedule->done)
		return "once";
	/* A length that was not known beforehand meets the cap here. */
	if (!run.settings.duration_ns && busy_ns > run.caps.duration_ns)
		return "max_duration";
	return NULL;
}

static void on_work(struct irq_work *unused)
{
	const char *reason = NULL;
	u64 now_ns = ktime_get_ns();

	if (WARN_ON_ONCE(!irqs_disabled()) || !run.generator)
		return;
	/* It can be early, if it was queued for a run that has since been replaced. */
	if (now_ns >= run.timeout_ns)
		reason = "timeout";
	else if (now_ns >= run.progress.due_ns && run.replay.trace)
		reason = play(now_ns);
	else if (now_ns >= run.progress.due_ns)
		reason = run.generator->fire ? fire(now_ns) : run.generator->poll(&run.progress);
	stop_or_continue(reason);
}

static enum hrtimer_restart on_timer(struct hrtimer *unused)
{
	irq_work_queue(&work);
	if (!run.steady)
		return HRTIMER_NORESTART;
	/* This expiry is nearly always right, and saves programming the clock a second time. */
	hrtimer_forward_now(&timer, run.settings.period_ns);
	return HRTIMER_RESTART;
}

struct start_call {
	const struct smi_settings *settings;
	const struct smi_trace *trace;
	const struct smi_caps *caps;
	struct smi_error *error;
	int err;
	struct smi_overhead overhead;
};

/* Times a minimal pause, to learn what entry and exit cost. It is part of no load. */
static void sample_on_cpu0(void *argument)
{
	struct start_call *call = argument;
	struct smi_settings pause = { .duration_ns = NSEC_PER_USEC };
	struct smi_progress unused = {};
	struct smi_event event;

	stop("start");
	if (smi_generators[call->settings->generator]->fire(&pause, &event, &unused))
		call->err = -EIO;
	else
		smi_overhead_add(&call->overhead, pause.duration_ns, event.length_ns);
}

static void start_replay(u64 now_ns)
{
	u64 loop_ns = run.replay.trace->loop_ns, offset_ns = run.settings.offset_ns;

	if (run.settings.has_phase)
		offset_ns = (ktime_get_real_ns() + loop_ns - run.settings.phase_ns) % loop_ns;
	if (!run.waiting)
		smi_replay_start(&run.replay, offset_ns, now_ns);
	follow_replay();
}

static void start_on_cpu0(void *argument)
{
	struct start_call *call = argument;
	const struct smi_generator *generator = smi_generators[call->settings->generator];
	bool is_sham = call->settings->generator == SMI_SHAM;
	u64 now_ns;

	if (is_sham && call->settings->imitates == SMI_CHIPSET)
		generator = &smi_chipset_sham_generator;
	stop("start");
	call->err = generator->arm ? generator->arm(call->settings, call->error) : 0;
	if (call->err)
		return;

	memset(&run, 0, sizeof(run));
	smi_events_clear(!is_sham);
	reinit_completion(&stopped);
	run.generator = generator;
	run.settings = *call->settings;
	run.caps = *call->caps;
	run.steady = generator->fire && !run.settings.once && run.settings.burst == 1 &&
		     run.settings.timing == SMI_FIXED;
	run.started_raw_ns = ktime_get_raw_ns();
	now_ns = ktime_get_ns();
	run.timeout_ns = run.settings.timeout_ns ? now_ns + run.settings.timeout_ns : NEVER;
	if (run.settings.timing == SMI_TRACE) {
		run.replay = (struct smi_replay) { call->trace, &run.caps, call->overhead };
		run.waiting = run.settings.waits;
		start_replay(now_ns);
	} else {
		smi_schedule_start(&run.schedule, &run.settings, run.caps.share, now_ns,
				   ktime_get_real_ns());
		run.progress.due_ns = run.schedule.due_ns;
	}
	stop_or_continue(generator->poll ? generator->poll(&run.progress) : NULL);
}

static void release_on_cpu0(void *now_ns)
{
	if (!run.generator || !run.waiting)
		return;
	run.waiting = false;
	run.started_raw_ns = ktime_get_raw_ns();
	start_replay(*(u64 *)now_ns);
	stop_or_continue(NULL);
}

void smi_engine_release(u64 now_ns)
{
	smp_call_function_single(0, release_on_cpu0, &now_ns, true);
}

static int refuse_silence(struct smi_error *error)
{
	return smi_refuse(error, -EIO,
			  "the handler in SMM did not answer; check that the firmware still runs it");
}

static int await_once(struct smi_error *error)
{
	if (wait_for_completion_killable(&stopped)) {
		smi_engine_stop("stop");
		return smi_refuse(error, -EINTR, "the writer was killed before the last SMI");
	}
	return strcmp(run.stopped_by, "no_answer") ? 0 : refuse_silence(error);
}

int smi_engine_start(const struct smi_settings *settings, const struct smi_trace *trace,
		     const struct smi_caps *caps, struct smi_error *error)
{
	struct start_call call = { settings, trace, caps, error };
	int samples;

	call.overhead.none = smi_generators[settings->generator]->no_overhead;
	samples = settings->timing == SMI_TRACE && !call.overhead.none ? SMI_OVERHEAD_SAMPLES : 0;
	while (samples--) {
		smp_call_function_single(0, sample_on_cpu0, &call, true);
		if (call.err)
			return refuse_silence(error);
		usleep_range(1000, 1100);
	}
	if (smp_call_function_single(0, start_on_cpu0, &call, true))
		return smi_refuse(error, -ENXIO, "CPU 0 is offline; bring it online");
	return call.err ?: (settings->once ? await_once(error) : 0);
}

static void stop_on_cpu0(void *reason)
{
	stop(reason);
}

void smi_engine_stop(const char *reason)
{
	smp_call_function_single(0, stop_on_cpu0, (void *)reason, true);
	irq_work_sync(&work);
}

static void copy_run(struct smi_snapshot *snapshot)
{
	bool is_sham = run.settings.generator == SMI_SHAM;

	snapshot->now_ns = ktime_get_raw_ns();
	snapshot->tsc = rdtsc_ordered();
	snapshot->running = run.generator;
	snapshot->stopped_by = run.stopped_by;
	snapshot->settings = run.settings;
	snapshot->fired = is_sham ? 0 : smi_events_added();
	snapshot->sham_fired = is_sham ? smi_events_added() : 0;
	snapshot->dropped = is_sham ? 0 : smi_events_dropped();
	snapshot->progress = run.progress;
	snapshot->elapsed_ns = (run.generator ? snapshot->now_ns : run.stopped_raw_ns) -
			       run.started_raw_ns;
}

static void snapshot_on_cpu0(void *argument)
{
	struct smi_snapshot *snapshot = argument;
	int tries = 3;

	/* A timer's SMI can come between any two lines, and must be in all counts or none. */
	do {
		snapshot->smi_count = read_wide_count();
		if (run.generator && run.generator->poll)
			stop_or_continue(run.generator->poll(&run.progress));
		copy_run(snapshot);
	} while (read_wide_count() != snapshot->smi_count && --tries);
}

void smi_engine_snapshot(struct smi_snapshot *snapshot)
{
	if (!smp_call_function_single(0, snapshot_on_cpu0, snapshot, true))
		return;
	/* CPU 0 is offline, so nothing runs. */
	copy_run(snapshot);
	snapshot->smi_count = SMI_UNKNOWN;
}

static void rebase_on_cpu0(void *unused)
{
	u32 count;

	/* If it was reset, all that it now shows has come since. */
	if (smi_counter_read(&count) && count < last_count)
		last_count = 0;
}

void smi_engine_rebase_counter(void)
{
	smp_call_function_single(0, rebase_on_cpu0, NULL, true);
}

void smi_engine_init(void)
{
	hrtimer_setup(&timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_PINNED_HARD);
	work = IRQ_WORK_INIT_HARD(on_work);
}
