// SPDX-License-Identifier: MIT
/*
 * The gap detector, for machines that cannot load the module. It prints as /proc/smidriver/gaps
 * does, and sends its parent SIGUSR1 once it has begun.
 *
 * Usage: spin CPUS DURATION_NS THRESHOLD_NS INTERVAL_NS
 *
 * A child on each CPU reads the TSC, the SMI counter and its own count of context switches on
 * every pass. A slow pass without a switch is a gap. Timers fall due during a long SMI, so a
 * switch often follows one; the child's CPU time then tells its own gap from the time that
 * other tasks ran, which was not watched. The children have ordinary priority and leave
 * interrupts on, so they can starve nothing.
 */
#include <linux/prctl.h>
#include <linux/resource.h>
#include <linux/sched.h>

#include "system.h"

#define ROOM		32768
#define MOST_TRIES	8
#define FIRST_PASSES	64
#define PATIENCE_NS	(3 * NS_PER_S)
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
	u64 start_tsc, ticks;
	u32 smis;
	const char *label;
};

struct spinner {
	int pid;
	enum { STARTING, READY, WATCHING, ENDED } state;
	struct counter counter;
	u64 elapsed, watched, smi_max, other_max, unwatched_max;	/* in ticks */
	u64 smis, dropped;
	u64 written, read;
	struct gap gaps[ROOM];
};

static struct {
	bool go, stop;
	struct spinner spinners[];
} *shared;

static int cpus[MOST_CPUS], cpu_count;

/* The TSC against CLOCK_MONOTONIC. */
static struct anchor {
	u64 tsc, ns;
} first_anchor, last_anchor;
static double ns_per_tick;

static u64 rdtsc(void)
{
	return __builtin_ia32_rdtsc();
}

static void nap(u64 time_ns)
{
	u64 time[2] = { 0, time_ns };

	sys(nanosleep, time, 0);
}

static void set_anchor(void)
{
	u64 tightest = -1;

	for (int tries = 0; tries < MOST_TRIES; tries++) {
		u64 before = rdtsc(), ns = now_ns(), taken = rdtsc() - before;

		if (taken < tightest) {
			tightest = taken;
			last_anchor = (struct anchor) { before + taken / 2, ns };
		}
	}
	/* The rate is settled early, so that a later suspend cannot spoil it. */
	if (!first_anchor.ns)
		first_anchor = last_anchor;
	else if (last_anchor.ns - first_anchor.ns < 10 * NS_PER_S || !ns_per_tick)
		ns_per_tick = (double)(last_anchor.ns - first_anchor.ns) /
			      (last_anchor.tsc - first_anchor.tsc);
}

static long long ns_of(long long ticks)
{
	return ticks * ns_per_tick;
}

/* Until the counts are the same on both sides of the TSC, so that they agree with it. */
static int advance(struct counter *counter, struct instant *at)
{
	struct instant before;
	struct rusage usage;
	int passes = 0;

	do {
		before = *at;
		at->tsc = rdtsc();
		if (passes || ns_of(at->tsc - at->cpu_time_tsc) > (long long)CPU_TIME_EVERY_NS) {
			at->cpu_time_ns = time_on(CLOCK_THREAD_CPUTIME_ID);
			at->cpu_time_tsc = at->tsc;
		}
		at->smis = read_counter(counter);
		if (counter->kind == NONE)
			at->smis = before.smis;
		if (!sys(getrusage, RUSAGE_THREAD, &usage))
			at->switches = usage.ru_nvcsw + usage.ru_nivcsw;
	} while (++passes < MOST_TRIES &&
		 (at->smis != before.smis || at->switches != before.switches));
	return passes;
}

static void enqueue(struct spinner *self, struct gap gap)
{
	if (self->written - LOAD(self->read) == ROOM) {
		self->dropped++;
		return;
	}
	self->gaps[self->written % ROOM] = gap;
	STORE(self->written, self->written + 1);
}

static void record(struct spinner *self, u64 start_tsc, u64 ticks, u32 smis)
{
	u64 *longest = smis ? &self->smi_max : &self->other_max;
	const char *label = smis ? " smi" : self->counter.trusted ? " other" : " unknown";

	*longest = MAX(*longest, ticks);
	enqueue(self, (struct gap) { start_tsc, ticks, smis, label });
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
 * interrupt, or if the counter counts only while the child runs.
 */
static void record_switch(struct spinner *self, const struct instant *last,
			  const struct instant *now, u64 threshold_ticks)
{
	u64 ticks = now->tsc - last->tsc, own = ticks_on_cpu(last, now), away = ticks - own;
	struct gap unseen = { last->tsc, ticks, now->smis - last->smis, " unseen" };
	bool is_long = ns_of(own) >= (long long)LONG_GAP_NS;

	self->watched += own;
	self->unwatched_max = MAX(self->unwatched_max, away);
	if (unseen.smis && (own >= away || is_long ||
			    (self->counter.kind == PERF_OWN && own >= threshold_ticks))) {
		record(self, last->tsc, own, 1);
		unseen = (struct gap) { last->tsc + own, away, unseen.smis - 1, " unseen" };
	} else if (own >= threshold_ticks && unseen.smis) {
		self->other_max = MAX(self->other_max, own);
		enqueue(self, (struct gap) { last->tsc, own, 0, " unknown" });
	} else if (own >= threshold_ticks) {
		record(self, last->tsc, own, 0);
	}
	if (unseen.smis)
		enqueue(self, unseen);
}

static void watch(struct spinner *self, u64 most_ticks, u64 threshold_ticks)
{
	struct instant last, now = { 0 };
	u64 pass = -1;

	for (int number = 0; number < FIRST_PASSES; number++) {
		last = now;
		advance(&self->counter, &now);
		pass = MIN(pass, now.tsc - last.tsc);
	}
	STORE(self->state, WATCHING);
	while (!LOAD(shared->stop) && self->elapsed < most_ticks) {
		u64 own, ticks;
		u32 smis;

		last = now;
		own = pass * advance(&self->counter, &now);
		if (now.tsc < last.tsc)
			return;
		ticks = now.tsc - last.tsc;
		smis = now.smis - last.smis;
		pass = MIN(pass, ticks);
		self->elapsed += ticks;
		self->smis += smis;
		if (now.switches != last.switches) {
			record_switch(self, &last, &now, threshold_ticks);
			continue;
		}
		self->watched += ticks;
		if (smis || ticks >= own + threshold_ticks)
			record(self, last.tsc, MAX(ticks, own + 1) - own, smis);
	}
}

static void be_spinner(struct spinner *self, const struct counter_places *places, int cpu,
		       u64 duration_ns, u64 threshold_ns)
{
	static u64 mask[MOST_CPUS / 64];
	int priority = 0;
	long err;

	sys(prctl, PR_SET_PDEATHSIG, SIGKILL);
	mask[cpu / 64] = 1ULL << cpu % 64;
	err = sys(sched_setscheduler, 0, SCHED_NORMAL, &priority);
	err = err ?: sys(sched_setaffinity, 0, sizeof(mask), mask);
	if (err)
		die("The spinner may not run on its CPU", err);
	self->counter = open_counter(places, cpu, true);
	/* Or the first use of each page would show as a gap. */
	for (int place = 0; place < ROOM; place++)
		STORE(self->gaps[place].smis, 0);
	STORE(self->state, READY);
	while (!LOAD(shared->go))
		nap(NS_PER_MS / 4);
	watch(self, (duration_ns * 1.05 + PATIENCE_NS) / ns_per_tick, threshold_ns / ns_per_tick);
	STORE(self->state, ENDED);
	sys(exit_group, 0);
}

static bool all_reach(unsigned int state)
{
	u64 until_ns = now_ns() + PATIENCE_NS;

	for (int n = 0; n < cpu_count; n++)
		for (; LOAD(shared->spinners[n].state) < state; nap(NS_PER_MS))
			if (now_ns() > until_ns)
				return false;
	return true;
}

/* One that a real-time task keeps off its CPU can die only on another. */
static void end_spinners(void)
{
	static u64 any[MOST_CPUS / 64];

	for (int word = 0; word < MOST_CPUS / 64; word++)
		any[word] = -1;
	for (int n = 0; n < cpu_count; n++) {
		struct spinner *spinner = &shared->spinners[n];

		if (spinner->pid > 0 && LOAD(spinner->state) != ENDED) {
			any[cpus[n] / 64] ^= 1ULL << cpus[n] % 64;
			sys(kill, spinner->pid, SIGKILL);
			sys(sched_setaffinity, spinner->pid, sizeof(any), any);
			any[cpus[n] / 64] ^= 1ULL << cpus[n] % 64;
		}
	}
}

static void print_gaps(struct spinner *spinner, int cpu)
{
	for (u64 written = LOAD(spinner->written); spinner->read < written;) {
		const struct gap *gap = &spinner->gaps[spinner->read % ROOM];

		put_number("", cpu);
		put_number(" ", last_anchor.ns + ns_of(gap->start_tsc - last_anchor.tsc));
		put_number(" ", ns_of(gap->ticks));
		put(gap->label);
		put_number(" ", gap->smis);
		put(" 0 spinner\n");
		STORE(spinner->read, spinner->read + 1);
	}
}

/* The spinners' totals overlap, so the machine's are those of the one that saw the most. */
static void report(const char *cpu_list, u64 started_ns, u64 threshold_ns)
{
	u64 elapsed = 0, watched = 0, smi_max = 0, other_max = 0, smis = 0, dropped = 0;
	u64 unwatched_max = -1;
	struct counter counter = shared->spinners[0].counter;

	set_anchor();
	for (int n = 0; n < cpu_count; n++) {
		struct spinner *spinner = &shared->spinners[n];

		print_gaps(spinner, cpus[n]);
		elapsed = MAX(elapsed, spinner->elapsed);
		watched = MAX(watched, spinner->watched);
		smi_max = MAX(smi_max, spinner->smi_max);
		other_max = MAX(other_max, spinner->other_max);
		unwatched_max = MIN(unwatched_max, spinner->unwatched_max);
		smis = MAX(smis, spinner->smis);
		dropped += spinner->dropped;
		if (spinner->counter.trusted && !counter.trusted)
			counter = spinner->counter;
	}
	put("# cpus=");
	put(cpu_list);
	put(" counter=");
	put(counter_name(&counter));
	put_number(" threshold_ns=", threshold_ns);
	put_number(" started_ns=", started_ns);
	put_number(" elapsed_ns=", ns_of(elapsed));
	put_number(" watched_ns=", ns_of(watched));
	put_number(" dropped=", dropped);
	put_number(" smi_max_ns=", ns_of(smi_max));
	put_number(" other_max_ns=", ns_of(other_max));
	put_number(" unwatched_max_ns=", ns_of(unwatched_max));
	if (counter.trusted)
		put_number(" smi_count=", smis);
	else
		put(" smi_count=unknown");
	put("\n");
	flush();
}

int spin(const struct counter_places *places, char **arguments)
{
	const char **words = (const char **)arguments;
	u64 duration_ns = next_number(&words[1]), threshold_ns = next_number(&words[2]);
	u64 interval_ns = next_number(&words[3]), started_ns, ends_ns;
	struct pollfd input = { 0, POLLIN, 0 };
	long script = sys(getppid, 0);

	cpu_count = read_cpus(words[0], cpus);
	shared = map(-1, sizeof(*shared) + cpu_count * sizeof(struct spinner));
	set_anchor();
	nap(20 * NS_PER_MS);
	set_anchor();
	for (int n = 0; n < cpu_count; n++) {
		long pid = sys(fork, 0);

		if (pid < 0)
			die("Cannot start a spinner", pid);
		if (!pid)
			be_spinner(&shared->spinners[n], places, cpus[n], duration_ns, threshold_ns);
		shared->spinners[n].pid = pid;
	}
	if (!all_reach(READY)) {
		end_spinners();
		die("A spinner did not get to run; choose another CPU with --cpus", -EINTR);
	}
	put("cpu start_ns length_ns label smis nmis timed_by\n");
	flush();
	started_ns = now_ns();
	STORE(shared->go, true);
	/* If the script has died, the parent is now some init, which must get no signal. */
	if (script > 1 && sys(getppid, 0) == script)
		sys(kill, script, SIGUSR1);
	/* On a busy CPU a spinner begins late, and is still owed the whole duration. */
	all_reach(WATCHING);
	ends_ns = now_ns() + duration_ns + NS_PER_MS;

	for (;;) {
		long long left_ns = ends_ns - now_ns();

		if (left_ns <= 0 ||
		    sys(poll, &input, 1, MIN((u64)left_ns, interval_ns) / NS_PER_MS + 1) > 0)
			break;
		if ((u64)left_ns > interval_ns)
			report(words[0], started_ns, threshold_ns);
	}
	STORE(shared->stop, true);
	if (!all_reach(ENDED))
		end_spinners();
	report(words[0], started_ns, threshold_ns);
	return 0;
}
