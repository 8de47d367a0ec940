// SPDX-License-Identifier: MIT
/*
 * The command `wakeups` runs cyclictest --verbose, and reduces its line for each wake-up to a
 * histogram and a list of the worst, in constant memory. docs/realtime.md describes both files.
 *
 * Those lines have no time. With --secaligned a thread starts at a known offset from a whole
 * second, and with --nsecs a latency tells exactly how many wake-ups were skipped after it, so
 * each time can be counted from the start. That option gives all threads of a process one phase,
 * at which they would all miss the same short pauses. Each CPU therefore gets its own process.
 *
 * cyclictest prints from a ring, and does not notice when its thread overwrites an entry that is
 * not yet printed. That can only have happened if a line arrived after the wake-up that reuses
 * its entry, which is what `lost` counts. A thread writes the files, so no disk holds this up.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "commands.h"

#define RING		16384		/* This is VALBUF_SIZE in cyclictest.c. */
#define EXACT_BITS	12		/* Shorter latencies get a bucket for each microsecond, */
#define OCTAVE_BITS	8		/* and longer ones one for each 0.4%. */
#define MAX_BITS	40
#define BUCKETS		((1 << EXACT_BITS) + ((MAX_BITS - EXACT_BITS) << OCTAVE_BITS))
#define MAX_LATE	100000		/* These two mirror model/metrics.py. */
#define MIN_LISTED	100
#define MAX_LINES	2000000		/* After so many, only a CPU's new maximum is listed. */
#define MAX_PENDING	(2 * MAX_LINES)
#define MAX_ARGUMENTS	32
#define PIPE_BYTES	(1 << 20)
#define ENDS_WITHIN_NS	(2 * NS_PER_S)

/* A time that is `relative` counts from the thread's start. */
struct stream {
	int cpu, fd;
	pid_t pid;
	bool done;
	char text[1 << 14];
	size_t length;
	u64 offset_ns, start_ns, next_relative_ns, woke_relative_ns, timed_relative_ns;
	u64 wakeups, total_us, max_us, late, lost, unlisted_max_us;
	struct { u64 arrived_ns, due_relative_ns; } ring[RING];
	struct { u64 count, max_us; } buckets[BUCKETS];
};

/* This is a heap of the largest values so far, with the least first. It begins full of zeros. */
struct worst {
	u64 *values;
	size_t size;
};

static const struct options *options;
static struct stream *streams;
static struct worst worst_late = { .size = MAX_LATE }, worst_of_all = { .size = MIN_LISTED };
static struct { u64 due_relative_ns, latency_us; int cpu; } *pending;
static size_t pending_count, listed;
static u64 launched_ns, ended_ns;
static struct text { char *bytes; size_t size; } list_text, totals_text;
static pthread_t writer;
static bool is_writing;
static volatile sig_atomic_t stopping;

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		die("Cannot get memory");
	return memory;
}

/* Returns whether the latency is among the worst so far. Of equal ones, the first are. */
static bool admit(struct worst *worst, u64 latency_us)
{
	u64 *values = worst->values;
	size_t at = 0;

	if (latency_us <= values[0])
		return false;
	for (size_t child; (child = 2 * at + 1) < worst->size; at = child) {
		if (child + 1 < worst->size && values[child + 1] < values[child])
			child++;
		if (values[child] >= latency_us)
			break;
		values[at] = values[child];
	}
	values[at] = latency_us;
	return true;
}

static size_t bucket_of(u64 us)
{
	int top = 63 - __builtin_clzl(us | 1);

	if (top < EXACT_BITS)
		return us;
	if (top >= MAX_BITS)
		return BUCKETS - 1;
	return (1 << EXACT_BITS) + ((top - EXACT_BITS - 1) << OCTAVE_BITS) + (us >> (top - OCTAVE_BITS));
}

static void count_latency(struct stream *stream, u64 due_relative_ns, u64 us)
{
	bool is_late = options->deadline_ns && us * NS_PER_US > options->deadline_ns;
	bool is_worst = admit(&worst_of_all, us);
	size_t bucket = bucket_of(us);

	if (is_late && admit(&worst_late, us))
		is_worst = true;
	if (is_worst && (listed < MAX_LINES || us > stream->max_us) && pending_count < MAX_PENDING) {
		pending[pending_count++] = (typeof(*pending)) { due_relative_ns, us, stream->cpu };
		listed++;
	} else {
		stream->unlisted_max_us = MAX(stream->unlisted_max_us, us);
	}
	stream->buckets[bucket].count++;
	stream->buckets[bucket].max_us = MAX(stream->buckets[bucket].max_us, us);
	stream->max_us = MAX(stream->max_us, us);
	stream->total_us += us;
	stream->late += is_late;
	stream->wakeups++;
}

/* The wake-ups that were skipped after a lost one are unknown, and so are all later times. */
static void lose(struct stream *stream, u64 due_relative_ns)
{
	stream->lost++;
	stream->timed_relative_ns = MIN(stream->timed_relative_ns, due_relative_ns);
}

static void add_wakeup(struct stream *stream, u64 cycle, u64 latency_ns, u64 arrived_ns)
{
	u64 due_ns = stream->next_relative_ns, woke_ns = due_ns + latency_ns;
	u64 periods = MAX((latency_ns + options->cycle_ns - 1) / options->cycle_ns, 1);
	typeof(*stream->ring) *entry = &stream->ring[stream->wakeups % RING];

	/* No line arrives before its wake-up, and sooner or later one arrives within a second. */
	if (arrived_ns < launched_ns + stream->offset_ns + woke_ns) {
		lose(stream, 0);
	} else {
		u64 second = (arrived_ns - stream->offset_ns - woke_ns) / NS_PER_S;

		stream->start_ns = MIN(stream->start_ns, second * NS_PER_S + stream->offset_ns);
	}
	if (stream->start_ns == UINT64_MAX)
		stream->start_ns = launched_ns;
	if (stream->start_ns < launched_ns)
		lose(stream, 0);
	if (stream->wakeups >= RING && entry->arrived_ns >= stream->start_ns + woke_ns)
		lose(stream, entry->due_relative_ns);
	if (latency_ns && cycle != stream->wakeups) /* A latency of 0 repeats the last number. */
		lose(stream, due_ns);
	*entry = (typeof(*entry)) { arrived_ns, due_ns };

	count_latency(stream, due_ns, latency_ns / NS_PER_US);
	stream->next_relative_ns += periods * options->cycle_ns;
	stream->woke_relative_ns = woke_ns;
	/* By now each line from before the end has been checked against the ring. */
	stream->done = ended_ns && (stream->lost || stream->start_ns + woke_ns > ended_ns);
}

/* Reads a number that is padded with spaces and followed by @end. It is quicker than sscanf. */
static bool read_field(const char **text, char end, u64 *number)
{
	const char *first = *text, *at;

	while (*first == ' ')
		first++;
	for (at = first, *number = 0; *at >= '0' && *at <= '9'; at++)
		*number = *number * 10 + (*at - '0');
	*text = at + 1;
	return at > first && *at == end;
}

static void read_stream(struct stream *stream)
{
	ssize_t size = read(stream->fd, stream->text + stream->length,
			    sizeof(stream->text) - stream->length);
	u64 arrived_ns = now_ns(), thread, cycle, latency_ns;
	char *line = stream->text, *end;

	if (size <= 0) {
		close(stream->fd);
		stream->fd = -1;
		return;
	}
	stream->length += size;
	for (; (end = memchr(line, '\n', stream->text + stream->length - line)); line = end + 1) {
		const char *at = line;

		if (!read_field(&at, ':', &thread) || !read_field(&at, ':', &cycle) ||
		    !read_field(&at, '\n', &latency_ns))
			fwrite(line, 1, end + 1 - line, stdout);
		else if (!stream->done)
			add_wakeup(stream, cycle, latency_ns, arrived_ns);
	}
	stream->length -= line - stream->text;
	memmove(stream->text, line, stream->length);
}

static FILE *open_text(struct text *text)
{
	FILE *file = open_memstream(&text->bytes, &text->size);

	if (!file)
		die("Cannot get memory");
	return file;
}

static void close_text(FILE *file)
{
	if (ferror(file) || fclose(file))
		die("Cannot get memory");
}

static void format_totals(FILE *file, const struct stream *stream)
{
	fprintf(file, "cpu=%d start_ns=%lu measured_ns=%lu timed_ns=%lu wakeups=%lu total_us=%lu "
		"max_us=%lu late=%lu lost=%lu unlisted_max_us=%lu",
		stream->cpu, stream->wakeups ? stream->start_ns : 0, stream->woke_relative_ns,
		MIN(stream->timed_relative_ns, stream->next_relative_ns), stream->wakeups,
		stream->total_us, stream->max_us, stream->late, stream->lost, stream->unlisted_max_us);
	for (size_t n = 0; n <= bucket_of(stream->max_us); n++)
		if (stream->buckets[n].count)
			fprintf(file, " %lu:%lu", stream->buckets[n].max_us, stream->buckets[n].count);
	fputc('\n', file);
}

static void format_files(void)
{
	FILE *list = open_text(&list_text), *totals = open_text(&totals_text);

	for (size_t n = 0; n < pending_count; n++)
		fprintf(list, "%d %lu %lu\n", pending[n].cpu, pending[n].due_relative_ns,
			pending[n].latency_us);
	pending_count = 0;
	for (int n = 0; n < options->cpu_count; n++)
		format_totals(totals, &streams[n]);
	close_text(list);
	close_text(totals);
}

static void write_file(const char *name, const char *mode, struct text *text)
{
	FILE *file = fopen(name, mode);

	if (!file || fwrite(text->bytes, 1, text->size, file) != text->size || fclose(file))
		die("Cannot save the wake-ups");
	free(text->bytes);
}

/* The list comes first, so that it holds all that any version of the totals speaks of. */
static void *write_files(void *unused)
{
	write_file("wakeups-worst.txt", "a", &list_text);
	write_file("wakeups.new", "w", &totals_text);
	if (rename("wakeups.new", "wakeups.txt"))
		die("Cannot save the wake-ups");
	return unused;
}

static void write_in_background(void)
{
	if (is_writing && pthread_tryjoin_np(writer, NULL))
		return;
	format_files();
	is_writing = !pthread_create(&writer, NULL, write_files, NULL);
	if (!is_writing)
		write_files(NULL);
}

static void launch(struct stream *stream)
{
	static cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
	char affinity[32], interval[32], aligned[32], *arguments[MAX_ARGUMENTS + 9] = { 0 };
	int ends[2], count = 0;

	if (pipe2(ends, O_CLOEXEC) || (stream->pid = fork()) < 0)
		die("Cannot start cyclictest");
	if (stream->pid) {
		close(ends[1]);
		stream->fd = ends[0];
		fcntl(stream->fd, F_SETPIPE_SZ, PIPE_BYTES);
		return;
	}
	for (; options->operands[count] && count < MAX_ARGUMENTS; count++)
		arguments[count] = options->operands[count];
	sprintf(arguments[count++] = affinity, "--affinity=%d", stream->cpu);
	sprintf(arguments[count++] = interval, "--interval=%lu", options->cycle_ns / NS_PER_US);
	sprintf(arguments[count++] = aligned, "--secaligned=%lu", stream->offset_ns / NS_PER_US);
	arguments[count++] = "--threads=1";
	arguments[count++] = "--distance=0";
	arguments[count++] = "--nsecs";
	arguments[count++] = "--verbose";
	if (options->cycle_ns > NS_PER_MS) /* A buffer holds 150 lines. */
		arguments[count++] = "--unbuffered";
	/* Some versions measure only the CPUs that they may run on at their start. */
	if (!sched_getaffinity(0, sizeof(cpus), cpus)) {
		CPU_SET_S(stream->cpu, sizeof(cpus), cpus);
		sched_setaffinity(0, sizeof(cpus), cpus);
	}
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(ends[1], STDOUT_FILENO);
	execvp(arguments[0], arguments);
	die(arguments[0]);
}

static void request_stop(int signal)
{
	(void)signal;
	stopping = true;
}

static void start_streams(void)
{
	u64 period_us = options->cycle_ns / NS_PER_US;

	streams = allocate(options->cpu_count, sizeof(*streams));
	pending = allocate(MAX_PENDING, sizeof(*pending));
	worst_late.values = allocate(worst_late.size, sizeof(u64));
	worst_of_all.values = allocate(worst_of_all.size, sizeof(u64));
	/* A background load must not keep cyclictest's main thread, or this, from reading. */
	setpriority(PRIO_PROCESS, 0, -20);
	/* cyclictest inherits the last, and so removes its file in /dev/shm even if this dies. */
	signal(SIGTERM, request_stop);
	signal(SIGINT, request_stop);
	signal(SIGPIPE, SIG_IGN);
	launched_ns = now_ns();
	for (int n = 0; n < options->cpu_count; n++) {
		streams[n].cpu = options->cpus[n];
		streams[n].offset_ns = period_us * n / options->cpu_count * NS_PER_US;
		streams[n].start_ns = streams[n].timed_relative_ns = UINT64_MAX;
		streams[n].next_relative_ns = options->cycle_ns;
		launch(&streams[n]);
	}
}

/* Reads what has come, and returns how many of the streams are still open. */
static int read_streams(void)
{
	static struct pollfd polled[MAX_CPUS];
	int open_count = 0;

	for (int n = 0; n < options->cpu_count; n++)
		polled[n] = (struct pollfd) { streams[n].fd, POLLIN, 0 };
	poll(polled, options->cpu_count, 1000);
	for (int n = 0; n < options->cpu_count; n++) {
		if (polled[n].revents)
			read_stream(&streams[n]);
		open_count += streams[n].fd >= 0;
	}
	return open_count;
}

/* Prints `begin` and `end` on standard error. Every CPU is measured for all the time between. */
static bool measure(void)
{
	u64 begun_ns = 0, write_at_ns = 0;

	while (read_streams() == options->cpu_count && !stopping) {
		int started = 0, covered = 0, done = 0;
		u64 time_ns = now_ns();

		for (struct stream *s = streams; s < streams + options->cpu_count; s++) {
			started += s->wakeups > 0;
			covered += s->woke_relative_ns >= options->duration_ns;
			done += s->done;
		}
		if (done == options->cpu_count)
			return true;
		if (!begun_ns && started == options->cpu_count) {
			fputs("begin\n", stderr);
			begun_ns = time_ns;
		}
		if (!ended_ns && covered == options->cpu_count) {
			fputs("end\n", stderr);
			ended_ns = time_ns;
		}
		if (begun_ns && time_ns >= write_at_ns) {
			write_in_background();
			write_at_ns = time_ns + options->interval_ns;
		}
	}
	return false;
}

int wakeups_command(const struct options *given)
{
	bool is_complete;

	options = given;
	errno = 0;
	if (!*options->operands || !options->cycle_ns || options->cycle_ns % NS_PER_US)
		die("Give a --cycle in whole microseconds, and then -- cyclictest and its options");
	start_streams();
	is_complete = measure();
	for (int n = 0; n < options->cpu_count; n++)
		kill(streams[n].pid, SIGTERM);
	for (u64 until_ns = now_ns() + ENDS_WITHIN_NS; read_streams() && now_ns() < until_ns;)
		;
	if (is_writing)
		pthread_join(writer, NULL);
	format_files();
	write_files(NULL);
	flush_output();
	if (!is_complete && !stopping)
		fputs("cyclictest ended before its time.\n", stderr);
	return !is_complete;
}
