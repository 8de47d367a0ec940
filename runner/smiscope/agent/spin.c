// SPDX-License-Identifier: MIT
/*
 * The command `spin` is the gap detector for machines that cannot load the module. It prints as
 * /proc/smidriver/gaps does.
 *
 * A child on each CPU reads the TSC, the SMI counter and its own count of context switches on
 * every pass. A slow pass without a switch is a gap. Timers fall due during a long SMI, so a
 * switch often follows one; the child's CPU time then tells its own gap from the time that
 * other tasks ran, which was not watched. The children have ordinary priority and leave
 * interrupts on, so they can starve nothing.
 *
 * The CPUs' TSCs may differ, so each child turns its own into CLOCK_MONOTONIC, and the parent
 * never reads one. A child that finds itself on another CPU ends the whole measurement.
 */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "commands.h"
#include "counter.h"
#include "holder.h"

#define QUEUE_SIZE	32768
#define MAX_TRIES	8
#define FIRST_PASSES	64
#define PATIENCE_NS	(3 * NS_PER_S)
/* NTP changes the clock's rate, so the TSC is set against it again this often. */
#define ANCHOR_EVERY_NS	(10 * NS_PER_MS)
/* The TSC's rate is settled early, so that a later suspend cannot spoil it. */
#define SETTLE_RATE_NS	(10 * NS_PER_S)
/* CPU time may leave out interrupts, so it is read again before it drifts far from the TSC. */
#define CPU_TIME_EVERY_NS	(10 * NS_PER_MS)
/* Interrupts seldom take this long. */
#define LONG_GAP_NS	NS_PER_MS

struct instant {
	u64 tsc;
	u32 smis, switches;
	u64 cpu_time_ns, cpu_time_tsc;	/* the last reading of the child's CPU time */
};

struct gap {
	u64 start_ns, length_ns;
	u32 smis;
	const char *label;
};

struct spinner {
	int pid;
	enum { STARTING, READY, WATCHING, ENDED } state;
	struct counter counter;
	u64 elapsed_ns, watched_ns, smi_max_ns, other_max_ns, unwatched_max_ns;
	u64 smis, dropped;
	u64 written, read;
	struct gap gaps[QUEUE_SIZE];
};

static struct {
	bool go, stop;
	struct spinner spinners[];
} *shared;

/* A child's TSC against CLOCK_MONOTONIC. */
static struct anchor {
	u64 tsc, ns;
	u64 taken;	/* The ticks that the reading took are its uncertainty. */
} first_anchor, last_anchor;
static double ns_per_tick;
static u64 anchor_tried_tsc;

static u64 rdtsc(void)
{
	return __builtin_ia32_rdtsc();
}

static long long ns_of(long long ticks)
{
	return ticks * ns_per_tick;
}

static struct anchor read_anchor(int tries)
{
	struct anchor best = { .taken = -1 };

	while (tries--) {
		u64 before = rdtsc(), ns = now_ns(), taken = rdtsc() - before;

		if (taken < best.taken)
			best = (struct anchor) { before + taken / 2, ns, taken };
	}
	return best;
}

static void set_anchor(struct anchor anchor)
{
	last_anchor = anchor;
	if (anchor.ns - first_anchor.ns < SETTLE_RATE_NS || !ns_per_tick)
		ns_per_tick = (double)(anchor.ns - first_anchor.ns) / (anchor.tsc - first_anchor.tsc);
}

/* Returns the ticks that this is known to take, which are no part of a gap. */
static u64 renew_anchor(u64 tsc)
{
	struct anchor anchor;

	if (ns_of(tsc - anchor_tried_tsc) < (long long)ANCHOR_EVERY_NS)
		return 0;
	anchor_tried_tsc = tsc;
	anchor = read_anchor(1);
	/* A reading that was interrupted is of no use. */
	if (anchor.taken <= 4 * first_anchor.taken + NS_PER_US / ns_per_tick)
		set_anchor(anchor);
	return MIN(anchor.taken, first_anchor.taken);
}

/* Reads until the counts are the same on both sides of the TSC, so that they agree with it. */
static int advance(struct counter *counter, struct instant *at)
{
	struct instant before;
	struct rusage usage;
	int passes = 0;

	do {
		before = *at;
		at->tsc = rdtsc();
		if (passes || ns_of(at->tsc - at->cpu_time_tsc) > (long long)CPU_TIME_EVERY_NS) {
			at->cpu_time_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
			at->cpu_time_tsc = at->tsc;
		}
		at->smis = read_counter(counter);
		if (counter->kind == NONE)
			at->smis = before.smis;
		if (!getrusage(RUSAGE_THREAD, &usage))
			at->switches = usage.ru_nvcsw + usage.ru_nivcsw;
	} while (++passes < MAX_TRIES &&
		 (at->smis != before.smis || at->switches != before.switches));
	return passes;
}

static void enqueue(struct spinner *self, u64 start_tsc, u64 ticks, u32 smis, const char *label)
{
	u64 start_ns = last_anchor.ns + ns_of(start_tsc - last_anchor.tsc);

	if (self->written - LOAD(self->read) == QUEUE_SIZE) {
		self->dropped++;
		return;
	}
	self->gaps[self->written % QUEUE_SIZE] = (struct gap) { start_ns, ns_of(ticks), smis, label };
	STORE(self->written, self->written + 1);
}

static void record(struct spinner *self, u64 start_tsc, u64 ticks, u32 smis)
{
	u64 *longest = smis ? &self->smi_max_ns : &self->other_max_ns;
	const char *label = smis ? "smi" : self->counter.trusted ? "other" : "unknown";

	*longest = MAX(*longest, (u64)ns_of(ticks));
	enqueue(self, start_tsc, ticks, smis, label);
}

/* Returns the ticks of a pass for which the child itself had the CPU. */
static u64 ticks_on_cpu(const struct instant *last, const struct instant *now)
{
	long long ticks = (now->cpu_time_ns - last->cpu_time_ns) / ns_per_tick;

	ticks -= last->tsc - last->cpu_time_tsc;
	return MIN((u64)MAX(ticks, 0), now->tsc - last->tsc);
}

/*
 * Records a pass in which another task ran. Its SMIs fell in the child's own gap or in that
 * task's time. The gap is an SMI if it is the greater part of the pass or too long for an
 * interrupt, or if the counter counts only while the child runs. Returns the ticks watched.
 */
static u64 record_switch(struct spinner *self, const struct instant *last,
			 const struct instant *now, u64 threshold_ticks)
{
	u64 ticks = now->tsc - last->tsc, own = ticks_on_cpu(last, now), away = ticks - own;
	u64 unseen_tsc = last->tsc;
	u32 smis = now->smis - last->smis;
	bool is_long = ns_of(own) >= (long long)LONG_GAP_NS;

	self->unwatched_max_ns = MAX(self->unwatched_max_ns, (u64)ns_of(away));
	if (smis && (own >= away || is_long ||
		     (self->counter.kind == PERF_OWN && own >= threshold_ticks))) {
		record(self, last->tsc, own, 1);
		unseen_tsc += own;
		smis--;
	} else if (own >= threshold_ticks && smis) {
		self->other_max_ns = MAX(self->other_max_ns, (u64)ns_of(own));
		enqueue(self, last->tsc, own, 0, "unknown");
	} else if (own >= threshold_ticks) {
		record(self, last->tsc, own, 0);
	}
	if (smis)
		enqueue(self, unseen_tsc, now->tsc - unseen_tsc, smis, "unseen");
	return own;
}

/* Tells whether two readings are of one run of one CPU. A suspend resets the TSC and the count. */
static bool is_continuous(const struct instant *last, const struct instant *now, int cpu)
{
	return now->tsc >= last->tsc && (int32_t)(now->smis - last->smis) >= 0 &&
	       (now->switches == last->switches || sched_getcpu() == cpu);
}

static void watch(struct spinner *self, int cpu, u64 max_ticks, u64 threshold_ticks)
{
	struct counter counter = self->counter;
	struct instant last, now = { 0 };
	u64 pass = -1, elapsed = 0, watched = 0;

	for (int number = 0; number < FIRST_PASSES; number++) {
		last = now;
		advance(&counter, &now);
		pass = MIN(pass, now.tsc - last.tsc);
	}
	if (sched_getcpu() != cpu)
		return;
	STORE(self->state, WATCHING);
	for (bool is_last = false; !is_last && elapsed < max_ticks;) {
		u64 own = renew_anchor(now.tsc), ticks;
		u32 smis;

		/* One pass follows the stop, since another task may have had the CPU until then. */
		is_last = LOAD(shared->stop);
		last = now;
		own += pass * advance(&counter, &now);
		if (!is_continuous(&last, &now, cpu))
			return;
		/* Only now, so that a counter which went with its CPU keeps what it had counted. */
		self->counter = counter;
		ticks = now.tsc - last.tsc;
		smis = now.smis - last.smis;
		pass = MIN(pass, ticks);
		elapsed += ticks;
		self->smis += smis;
		if (now.switches != last.switches) {
			watched += record_switch(self, &last, &now, threshold_ticks);
		} else {
			watched += ticks;
			if (smis || ticks >= own + threshold_ticks)
				record(self, last.tsc, MAX(ticks, own + 1) - own, smis);
		}
		self->elapsed_ns = ns_of(elapsed);
		self->watched_ns = ns_of(watched);
	}
}

static _Noreturn void run_spinner(struct spinner *self, const struct options *options, int cpu)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (!pin_to_cpu(cpu))
		die("The spinner may not run on its CPU");
	first_anchor = read_anchor(MAX_TRIES);
	self->counter = open_counter(options, cpu, true);
	if (self->counter.kind == PERF || self->counter.kind == PERF_OWN)
		hold_perf_events();
	/* Or the first use of each page would show as a gap. */
	for (int place = 0; place < QUEUE_SIZE; place++)
		STORE(self->gaps[place].smis, 0);
	sleep_ns(20 * NS_PER_MS);
	set_anchor(read_anchor(MAX_TRIES));
	STORE(self->state, READY);
	while (!LOAD(shared->go))
		sleep_ns(NS_PER_MS / 4);
	watch(self, cpu, (options->duration_ns * 1.05 + PATIENCE_NS) / ns_per_tick,
	      options->threshold_ns / ns_per_tick);
	STORE(shared->stop, true);
	STORE(self->state, ENDED);
	_exit(0);
}

static bool all_reach(const struct options *options, unsigned int state)
{
	u64 until_ns = now_ns() + PATIENCE_NS;

	for (int n = 0; n < options->cpu_count; n++)
		for (; LOAD(shared->spinners[n].state) < state; sleep_ns(NS_PER_MS))
			if (now_ns() > until_ns)
				return false;
	return true;
}

/* A child that a real-time task keeps off its CPU can die only on another. */
static void kill_spinners(const struct options *options)
{
	static u64 any[MAX_CPUS / 64];

	for (int word = 0; word < MAX_CPUS / 64; word++)
		any[word] = -1;
	for (int n = 0; n < options->cpu_count; n++) {
		struct spinner *spinner = &shared->spinners[n];
		int cpu = options->cpus[n];

		if (spinner->pid > 0 && LOAD(spinner->state) != ENDED) {
			any[cpu / 64] ^= 1UL << cpu % 64;
			kill(spinner->pid, SIGKILL);
			sched_setaffinity(spinner->pid, sizeof(any), (void *)any);
			any[cpu / 64] ^= 1UL << cpu % 64;
		}
	}
}

static void print_gaps(struct spinner *spinner, int cpu)
{
	for (u64 written = LOAD(spinner->written); spinner->read < written;) {
		const struct gap *gap = &spinner->gaps[spinner->read % QUEUE_SIZE];

		printf("%d %lu %lu %s %u 0 spinner\n", cpu, gap->start_ns, gap->length_ns,
		       gap->label, gap->smis);
		STORE(spinner->read, spinner->read + 1);
	}
}

/* The spinners' totals overlap, so the machine's are those of the one that saw the most. */
static void report(const struct options *options, u64 started_ns, const char *state)
{
	u64 elapsed = 0, watched = 0, smi_max = 0, other_max = 0, smis = 0, dropped = 0;
	u64 unwatched_max = -1;
	struct counter counter = shared->spinners[0].counter;

	for (int n = 0; n < options->cpu_count; n++) {
		struct spinner *spinner = &shared->spinners[n];

		print_gaps(spinner, options->cpus[n]);
		elapsed = MAX(elapsed, spinner->elapsed_ns);
		watched = MAX(watched, spinner->watched_ns);
		smi_max = MAX(smi_max, spinner->smi_max_ns);
		other_max = MAX(other_max, spinner->other_max_ns);
		unwatched_max = MIN(unwatched_max, spinner->unwatched_max_ns);
		smis = MAX(smis, spinner->smis);
		dropped += spinner->dropped;
		if (spinner->counter.trusted && !counter.trusted)
			counter = spinner->counter;
	}
	printf("# state=%s unix_offset_ns=%ld ", state, clock_offset_ns(CLOCK_REALTIME));
	printf("cpus=%s counter=%s perf_errno=%d threshold_ns=%lu started_ns=%lu elapsed_ns=%lu "
	       "watched_ns=%lu dropped=%lu smi_max_ns=%lu other_max_ns=%lu unwatched_max_ns=%lu ",
	       options->cpu_list, counter_name(&counter), counter.perf_errno, options->threshold_ns,
	       started_ns, elapsed, watched, dropped, smi_max, other_max, unwatched_max);
	if (counter.trusted)
		printf("smi_count=%lu\n", smis);
	else
		puts("smi_count=unknown");
	flush_output();
}

int spin_command(const struct options *options)
{
	u64 started_ns, ends_ns;
	bool aborted;

	shared = map_shared(-1, sizeof(*shared) + options->cpu_count * sizeof(struct spinner));
	for (int n = 0; n < options->cpu_count; n++) {
		int pid = fork();

		if (pid < 0)
			die("Cannot start a spinner");
		if (!pid)
			run_spinner(&shared->spinners[n], options, options->cpus[n]);
		shared->spinners[n].pid = pid;
	}
	if (!all_reach(options, READY)) {
		kill_spinners(options);
		errno = 0;
		die("A spinner did not get to run; choose another CPU with --cpus");
	}
	puts("cpu start_ns length_ns label smis nmis timed_by");
	flush_output();
	started_ns = now_ns();
	STORE(shared->go, true);
	notify_parent(options);
	/* On a busy CPU a spinner begins late, and is still owed the whole duration. */
	all_reach(options, WATCHING);
	ends_ns = now_ns() + options->duration_ns + NS_PER_MS;

	while (!LOAD(shared->stop)) {
		long long left_ns = ends_ns - now_ns();

		if (left_ns <= 0 || wait_for_eof(options, MIN((u64)left_ns, options->interval_ns)))
			break;
		if ((u64)left_ns > options->interval_ns)
			report(options, started_ns, "running");
	}
	aborted = LOAD(shared->stop);
	STORE(shared->stop, true);
	if (!all_reach(options, ENDED))
		kill_spinners(options);
	report(options, started_ns, aborted ? "aborted" : "stopped");
	return 0;
}
