// SPDX-License-Identifier: MIT
/*
 * The command `sample` records SMIs without spinning. A timer on one CPU reads the SMI counter and
 * notes how late it fired. smiscope_core/model/sampling.py describes the output.
 *
 * The timer works in rounds. Each has a period and a length drawn at random, so that no periodic
 * source can keep step with it. A child does the sampling, pinned to its CPU. The parent waits
 * elsewhere, for a child that a real-time task keeps off its CPU can end only on another.
 */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"
#include "holder.h"
#include "timer.h"

#define PATIENCE_NS		(3 * NS_PER_S)
/* Two readings of a clock's offset differ by less than this, unless it has been changed. */
#define MIN_STEP_NS		(50 * (long)NS_PER_US)
#define MIN_NS_PER_SMI		1000

static const char *const isolation_lists[] = {
	"/sys/devices/system/cpu/isolated",
	"/sys/devices/system/cpu/nohz_full",
	"/sys/fs/cgroup/cpuset.cpus.isolated",
};

static struct recording {
	struct sample_totals totals;
	struct counter counter;
	const char *timer;
	int cpu;
	u64 started_ns, until_ns;
	long unix_offset_ns;
} recording;

static u64 housekeeping[MAX_CPUS / 64];

static bool has_cpu(const u64 *mask, int cpu)
{
	return mask[cpu / 64] >> cpu % 64 & 1;
}

/* Leaves the isolated CPUs, and returns the first of --cpus that is not one. */
static int choose_cpu(const struct options *options)
{
	static int listed[MAX_CPUS];
	static char text[1 << 16];

	for (int n = 0; n < options->cpu_count; n++)
		housekeeping[options->cpus[n] / 64] |= 1UL << options->cpus[n] % 64;
	for (size_t n = 0; n < ARRAY_SIZE(isolation_lists); n++) {
		read_text(isolation_lists[n], text, sizeof(text));
		for (int count = parse_cpu_list(text, listed); count-- > 0;)
			housekeeping[listed[count] / 64] &= ~(1UL << listed[count] % 64);
	}
	/* The kernel leaves out the CPUs that are offline or outside this process's cpuset. */
	if (!sched_setaffinity(0, sizeof(housekeeping), (void *)housekeeping) &&
	    !sched_getaffinity(0, sizeof(housekeeping), (void *)housekeeping))
		for (int n = 0; n < options->cpu_count; n++)
			if (has_cpu(housekeeping, options->cpus[n]))
				return options->cpus[n];
	errno = 0;
	die("The sampler needs a CPU that is online and not isolated; name one with --cpus");
}

static void print_totals(const struct options *options, const char *state)
{
	const struct sample_totals *totals = &recording.totals;

	printf("# state=%s cpus=%d counter=%s perf_errno=%d timer=%s period_ns=%lu started_ns=%lu "
	       "elapsed_ns=%lu unix_offset_ns=%ld watched_ns=%lu samples=%lu noise_ns=%lu "
	       "smm_ns=%lu chance_ns=%lu hidden_ns=%lu smi_max_ns=%lu other_max_ns=%lu ",
	       state, recording.cpu, counter_name(&recording.counter), recording.counter.perf_errno,
	       recording.timer, options->period_ns, recording.started_ns,
	       recording.until_ns - recording.started_ns, recording.unix_offset_ns,
	       totals->watched_ns, totals->samples, totals->noise_ns, totals->smm_ns,
	       totals->chance_ns, totals->hidden_ns, totals->smi_max_ns, totals->other_max_ns);
	if (recording.counter.trusted)
		printf("smi_count=%lu\n", totals->smi_count);
	else
		puts("smi_count=unknown");
	flush_output();
}

static u64 random_between(u64 low, u64 high)
{
	return low + drand48() * (high - low);
}

static void start_round(const struct options *options, const struct timer *timer,
			struct round *round, struct counter *counter)
{
	/* The period asked for is left out, as it is a round number like many a source's. */
	round->period_ns = random_between(options->period_ns * 0.975, options->period_ns * 0.999);
	round->count = 1;
	round->readings[0].late_ns = UNTIMED;
	timer->start(round, counter);
}

/* Tells whether a round's readings are of one counter. A suspend resets it. */
static bool is_continuous(const struct round *round, const struct counter *counter)
{
	for (const struct reading *at = round->readings + 1; at < round->readings + round->count; at++)
		if (at->smis != at[-1].smis &&
		    at->smis - at[-1].smis > (at->time_ns - at[-1].time_ns) / MIN_NS_PER_SMI + 1)
			return false;
	return counter->kind == recording.counter.kind;
}

/* Returns false if the machine was suspended, or the counter or its CPU was lost. */
static bool record(const struct options *options, const struct timer *timer)
{
	static struct round rounds[2];
	struct round *round = rounds, *next = rounds + 1, *done;
	struct counter counter = recording.counter;
	long asleep_ns = clock_offset_ns(CLOCK_BOOTTIME), offset_ns;
	u64 ends_ns, print_ns, round_ns;

	start_round(options, timer, round, &counter);
	recording.started_ns = recording.until_ns = round->readings[0].time_ns;
	recording.unix_offset_ns = clock_offset_ns(CLOCK_REALTIME);
	ends_ns = recording.started_ns + options->duration_ns;
	print_ns = recording.started_ns + options->interval_ns;
	round_ns = max_round_ns(options);
	print_totals(options, "running");
	kill(getppid(), SIGUSR1);
	for (bool is_last = false; !is_last; done = round, round = next, next = done) {
		u64 until_ns = recording.until_ns + random_between(round_ns * 7 / 8, round_ns);
		bool is_stepped;

		timer->collect(round, &counter, MIN(until_ns, ends_ns));
		start_round(options, timer, next, &counter);
		round->readings[round->count++] = next->readings[0];
		if (!is_continuous(round, &counter) || (!stop_asked && sched_getcpu() != recording.cpu) ||
		    clock_offset_ns(CLOCK_BOOTTIME) - asleep_ns > MIN_STEP_NS)
			return false;
		offset_ns = clock_offset_ns(CLOCK_REALTIME);
		is_stepped = labs(offset_ns - recording.unix_offset_ns) >= MIN_STEP_NS;
		if (is_stepped) {
			print_totals(options, "running");
			recording.unix_offset_ns = offset_ns;
		}
		recording.totals = account_readings(round->readings, round->count, round->period_ns,
						    round->readings[0].time_ns - round->started_ns);
		recording.counter = counter;
		recording.until_ns = next->readings[0].time_ns;
		is_last = stop_asked || recording.until_ns >= ends_ns;
		if (!is_last && (is_stepped || recording.until_ns + round_ns / 4 >= print_ns)) {
			print_totals(options, "running");
			print_ns = recording.until_ns + options->interval_ns;
			/* The kernel lowers perf's limit when its interrupts take too long. */
			round_ns = max_round_ns(options);
		}
	}
	return true;
}

static _Noreturn void run_sampler(const struct options *options, int cpu)
{
	const struct timer *timer;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (!pin_to_cpu(cpu))
		die("The sampler may not run on its CPU");
	srand48(clock_ns(CLOCK_REALTIME));
	recording.cpu = cpu;
	recording.counter = open_counter(options, cpu, false);
	timer = open_timer(options, cpu, &recording.counter);
	recording.timer = timer->name;
	if (recording.counter.kind != NONE)
		hold_perf_events();
	puts("start_ns end_ns smis late_ns min_ns");
	print_totals(options, record(options, timer) ? "stopped" : "aborted");
	_exit(0);
}

static volatile sig_atomic_t is_recording;

static void note_signal(int signal)
{
	stop_asked |= signal == SIGTERM;
	is_recording |= signal == SIGUSR1;
}

/* Returns the child's exit status. Signals get through only while this waits, so none is missed. */
static int supervise(const struct options *options, int child, int cpu, const sigset_t *unblocked)
{
	struct pollfd input = { options->until_eof ? STDIN_FILENO : -1, POLLIN, 0 };
	u64 give_up_ns = now_ns() + PATIENCE_NS;
	bool has_begun = false, is_stopping = false, is_moved = false;
	int status;

	while (waitpid(child, &status, WNOHANG) != child) {
		struct timespec left = timespec_of(give_up_ns - MIN(now_ns(), give_up_ns));
		int ready = ppoll(&input, !is_stopping, is_moved ? NULL : &left, unblocked);

		if (is_recording && !has_begun) {
			has_begun = true;
			notify_parent(options);
			if (!is_stopping)
				give_up_ns = now_ns() + options->duration_ns + PATIENCE_NS;
		}
		if (!is_stopping && (ready >= 0 || stop_asked)) {
			is_stopping = true;
			kill(child, SIGTERM);
			give_up_ns = MIN(give_up_ns, now_ns() + PATIENCE_NS);
		}
		if (!ready) {
			is_moved = true;
			housekeeping[cpu / 64] &= ~(1UL << cpu % 64);
			sched_setaffinity(child, sizeof(housekeeping), (void *)housekeeping);
		}
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int sample_command(const struct options *options)
{
	static const int signals[] = { SIGTERM, SIGUSR1, SIGCHLD };
	sigset_t blocked, unblocked;
	int cpu = choose_cpu(options), child;

	sigemptyset(&blocked);
	for (size_t n = 0; n < ARRAY_SIZE(signals); n++) {
		sigaddset(&blocked, signals[n]);
		sigaction(signals[n], &(struct sigaction) { .sa_handler = note_signal }, NULL);
	}
	sigprocmask(SIG_BLOCK, &blocked, &unblocked);
	child = fork();
	if (child < 0)
		die("Cannot start the sampler");
	if (child)
		return supervise(options, child, cpu, &unblocked);
	sigprocmask(SIG_SETMASK, &unblocked, NULL);
	run_sampler(options, cpu);
}
