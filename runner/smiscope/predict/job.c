// SPDX-License-Identifier: MIT
/*
 * An MPI job for SimGrid: every rank works for a step, then all do one operation. A rank's work
 * stands still in its node's pauses, and takes so much longer.
 *
 * Usage: job TEST STEP_S BYTES BLOCKING WARMUP_S TIMED_S FLEET
 *
 * It prints the time of a step without pauses, and then the speed for each draw of the phases.
 * FLEET holds doubles: the numbers of traces and draws; for each trace its count, its loop, and
 * the starts, ends and work done before each pause; then each draw's phase for each rank.
 *
 * The ranks take turns in one process, and share the variables of this file.
 */
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <simgrid/actor.h>
#include <simgrid/barrier.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHORT_ALLTOALL 256

struct trace {
	long count;
	double loop, *starts, *ends, *worked;
};

static struct trace *traces;
static int trace_count, draws, ranks, bytes, blocking;
static double step, *all_phases;
static unsigned char *sent, *received;

/* Of the draw that is under way. Times are on the pauses' clock, which begins at 0. */
static double *phases, origin, disturbed_until;
static long last_step;

static double now(void)
{
	return MPI_Wtime() - origin;
}

/* The last place whose value is below @value, or else the first. */
static long place_below(const double *values, long count, double value)
{
	long low = 0, high = count;

	while (high - low > 1) {
		long middle = (low + high) / 2;

		if (values[middle] < value)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* For how long the rank's node is free of pauses from now; negative while one lasts. */
static double quiet_for(int rank)
{
	const struct trace *trace = &traces[rank % trace_count];
	double at = fmod(now() + phases[rank], trace->loop);
	long place = place_below(trace->starts, trace->count, at);

	if (at < trace->ends[place])
		return at - trace->ends[place];
	return (place + 1 < trace->count ? trace->starts[place + 1] : trace->loop) - at;
}

static double time_for(int rank, double work)
{
	const struct trace *trace = &traces[rank % trace_count];
	long last = trace->count - 1;
	double each_loop = trace->worked[last] + trace->loop - trace->ends[last];
	double at = fmod(now() + phases[rank], trace->loop);
	long place = place_below(trace->starts, trace->count, at);
	double goal = trace->worked[place] + fmax(at - trace->ends[place], 0) + work;
	double loops = floor(goal / each_loop);

	goal -= loops * each_loop;
	place = place_below(trace->worked, trace->count, goal);
	return loops * trace->loop + trace->ends[place] + goal - trace->worked[place] - at;
}

static void spend(double seconds, double unpaused)
{
	if (seconds > unpaused + 1e-9)
		disturbed_until = fmax(disturbed_until, now() + seconds);
	if (seconds > 0)
		sg_actor_sleep_for(seconds);
}

static void work(int rank)
{
	spend(phases ? time_for(rank, step) : step, step);
}

static void await_cpu(int rank)
{
	if (blocking && phases)
		spend(-quiet_for(rank), 0);
}

static void ring(int rank)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

	if (rank == 0)
		MPI_Send(sent, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD);
	MPI_Recv(received, bytes, MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	await_cpu(rank);
	if (rank != 0)
		MPI_Send(received, bytes, MPI_BYTE, next, 0, MPI_COMM_WORLD);
}

/* No pause can be put inside SimGrid's own collectives, so these rounds stand for them. */
static void disseminate(int rank, int size)
{
	for (int reach = 1; reach < ranks; reach *= 2) {
		MPI_Sendrecv(sent, size, MPI_BYTE, (rank + reach) % ranks, 0, received, size,
			     MPI_BYTE, (rank + ranks - reach) % ranks, 0, MPI_COMM_WORLD,
			     MPI_STATUS_IGNORE);
		await_cpu(rank);
	}
}

static void barrier(int rank)
{
	if (blocking)
		disseminate(rank, 0);
	else
		MPI_Barrier(MPI_COMM_WORLD);
}

static void allreduce(int rank)
{
	if (blocking)
		disseminate(rank, bytes);
	else
		MPI_Allreduce(sent, received, bytes, MPI_UNSIGNED_CHAR, MPI_MAX, MPI_COMM_WORLD);
}

/* Short messages go by Bruck's rounds, which SimGrid's own takes minutes to sort on many nodes. */
static void alltoall(int rank)
{
	if (blocking || bytes <= SHORT_ALLTOALL)
		disseminate(rank, ranks / 2 * bytes);
	else
		MPI_Alltoall(sent, bytes, MPI_BYTE, received, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static const struct {
	const char *name;
	void (*operate)(int rank);
} tests[] = {
	{ "ring", ring },
	{ "barrier", barrier },
	{ "allreduce", allreduce },
	{ "alltoall", alltoall },
};
static void (*operate)(int rank);

static void one_step(int rank)
{
	work(rank);
	if (ranks > 1)
		operate(rank);
}

/* Steps that meet no pause are all alike, so the pauses' clock jumps over them. */
static double skip_quiet_steps(double unpaused, double until)
{
	double quiet = until - now(), skipped;

	if (now() < disturbed_until + 2 * unpaused)
		return 0;
	for (int rank = 0; rank < ranks; rank++)
		quiet = fmin(quiet, quiet_for(rank));
	skipped = fmax(floor(quiet / unpaused) - 1, 0);
	origin -= skipped * unpaused;
	return skipped;
}

/* The part of @steps, done from @from until now, that lies between @begin and @end. */
static double within(double steps, double from, double begin, double end)
{
	return steps ? steps * fmax(fmin(now(), end) - fmax(from, begin), 0) / (now() - from) : 0;
}

/* No rank gets a whole step ahead of rank 0, so all of them learn of the last one in time. */
static void run_draw(int rank, double unpaused, double begin, double end)
{
	double done = 0;

	for (long number = 0; number <= last_step; number++) {
		double from = now();

		one_step(rank);
		if (rank != 0)
			continue;
		done += within(1, from, begin, end);
		from = now();
		done += within(skip_quiet_steps(unpaused, end), from, begin, end);
		if (now() >= end && last_step > number + 1)
			last_step = number + 1;
	}
	if (rank == 0)
		printf("speed %.9g\n", done * unpaused / (end - begin));
}

static double *take(FILE *file, size_t count)
{
	double *values = calloc(count + 1, sizeof(*values));

	if (!values || fread(values, sizeof(*values), count, file) != count)
		abort();
	return values;
}

static void set_up(char **argv)
{
	FILE *file = fopen(argv[7], "rb");
	double *head = take(file, 2);
	size_t size;

	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (size_t at = 0; at < sizeof(tests) / sizeof(*tests); at++)
		if (!strcmp(argv[1], tests[at].name))
			operate = tests[at].operate;
	step = atof(argv[2]);
	bytes = atoi(argv[3]);
	blocking = atoi(argv[4]);
	trace_count = head[0];
	draws = head[1];
	traces = calloc(trace_count + 1, sizeof(*traces));
	for (struct trace *trace = traces; trace < traces + trace_count; trace++) {
		head = take(file, 2);
		trace->count = head[0];
		trace->loop = head[1];
		trace->starts = take(file, trace->count);
		trace->ends = take(file, trace->count);
		trace->worked = take(file, trace->count);
	}
	all_phases = take(file, (size_t)draws * ranks);
	fclose(file);
	size = (size_t)bytes * (operate == alltoall ? ranks : 1);
	sent = calloc(size, 1);
	received = calloc(size, 1);
}

/* Holds the ranks without a message, until the last has come and begun the draw. */
static void begin_together(sg_bar_t gate, int draw)
{
	static int arrived;

	if (++arrived % ranks == 0) {
		phases = draw < 0 ? NULL : all_phases + (size_t)draw * ranks;
		origin = MPI_Wtime();
		disturbed_until = 0;
		last_step = LONG_MAX;
	}
	sg_barrier_wait(gate);
}

int main(int argc, char **argv)
{
	static sg_bar_t gate;
	static double unpaused;
	double begin = atof(argv[5]), end = begin + atof(argv[6]), first;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (!traces) {
		set_up(argv);
		gate = sg_barrier_init(ranks);
	}

	begin_together(gate, -1);
	one_step(rank);
	first = now();
	one_step(rank);
	if (rank == 0)
		printf("unpaused %.12g\n", unpaused = now() - first);
	for (int draw = 0; draw < draws; draw++) {
		begin_together(gate, draw);
		run_draw(rank, unpaused, begin, end);
	}
	MPI_Finalize();
	return 0;
}
