// SPDX-License-Identifier: GPL-2.0-only
/* Reads a trace line by line, and holds every stretch of it to the caps. No state is kept here. */
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "parse.h"
#include "trace.h"

#define MIN_INTERVAL_NS (NSEC_PER_SEC / SMI_MAX_RATE)

/* An index from the count on stands for a pause of the second round. */
static struct smi_trace_pause *pause_at(const struct smi_trace *trace, u32 place)
{
	return &trace->pauses[place < trace->count ? place : place - trace->count];
}

static u64 start_at(const struct smi_trace *trace, u32 place, u64 loop_ns)
{
	return pause_at(trace, place)->start_ns + (place < trace->count ? 0 : loop_ns);
}

/* Of two pauses with no room for interrupts between them, the longer is played. */
static void mark_too_close(struct smi_trace *trace, u64 loop_ns)
{
	u32 kept = 0, place;

	for (place = 1; place < kept + trace->count && kept < trace->count; place++) {
		struct smi_trace_pause *last = pause_at(trace, kept);
		struct smi_trace_pause *next = pause_at(trace, place);
		u64 free_ns = last->start_ns + last->length_ns + SMI_MIN_REST_NS;

		if (next->too_close)
			continue;
		if (start_at(trace, place, loop_ns) >= free_ns) {
			kept = place;
		} else if (next->length_ns > last->length_ns) {
			last->too_close = true;
			kept = place;
		} else {
			next->too_close = true;
		}
	}
}

static int refuse_share(u64 at_ns, const struct smi_caps *caps, struct smi_error *error)
{
	return smi_refuse(error, -ERANGE,
			  "the pauses up to %s are over the cap of %u%% of the time; thin them out, or load the module with a larger max_share (up to 99)",
			  smi_time(at_ns).text, caps->share);
}

static int refuse_rate(u64 at_ns, struct smi_error *error)
{
	return smi_refuse(error, -ERANGE,
			  "the pauses up to %s are over the cap of %d SMIs a second; thin them out",
			  smi_time(at_ns).text, SMI_MAX_RATE);
}

/* With the means within the caps, two rounds hold the worst stretch. */
static int check_stretches(const struct smi_trace *trace, u64 loop_ns, const struct smi_caps *caps,
			   struct smi_error *error)
{
	u64 debt = 0, end_ns = 0, paused_ns = 0, paced_ns = 0;
	u32 place;

	if ((u64)trace->count * MIN_INTERVAL_NS > loop_ns)
		return refuse_rate(loop_ns, error);
	for (place = 0; place < 2 * trace->count; place++) {
		const struct smi_trace_pause *pause = pause_at(trace, place);
		u64 start_ns = start_at(trace, place, loop_ns);

		/* When this pause would end its turn at the top rate. A burst may be ahead. */
		paced_ns = max(paced_ns, start_ns) + MIN_INTERVAL_NS;
		if (paced_ns - start_ns > (u64)SMI_MAX_BURST * MIN_INTERVAL_NS)
			return refuse_rate(pause->start_ns, error);
		if (pause->too_close)
			continue;
		debt = smi_debt_after(debt, start_ns - min(start_ns, end_ns), caps) +
		       smi_debt_of(pause->length_ns, caps);
		if (debt > smi_debt_of(caps->duration_ns, caps))
			return refuse_share(pause->start_ns, caps, error);
		end_ns = start_ns + pause->length_ns;
		if (place < trace->count)
			paused_ns += pause->length_ns;
	}
	return paused_ns * 100 > loop_ns * caps->share ? refuse_share(loop_ns, caps, error) : 0;
}

static int close_loop(struct smi_trace *trace, u64 loop_ns, const struct smi_caps *caps,
		      struct smi_error *error)
{
	int err;

	if (!trace->count)
		return smi_refuse(error, -EINVAL, "the list has no pause; add one like 10ms 150us");
	if (trace->pauses[trace->count - 1].start_ns >= loop_ns)
		return smi_refuse(error, -ERANGE,
				  "the loop ends before the last pause; lengthen it");
	mark_too_close(trace, loop_ns);
	err = check_stretches(trace, loop_ns, caps, error);
	if (!err)
		trace->loop_ns = loop_ns;
	return err;
}

static int add_pause(struct smi_trace *trace, u64 start_ns, u64 length_ns,
		     const struct smi_caps *caps, struct smi_error *error)
{
	if (trace->count == SMI_TRACE_MAX)
		return smi_refuse(error, -E2BIG, "a trace holds %d pauses; shorten the list",
				  SMI_TRACE_MAX);
	if (trace->count && start_ns < trace->pauses[trace->count - 1].start_ns)
		return smi_refuse(error, -EINVAL, "the start %s is before the last; sort the list",
				  smi_time(start_ns).text);
	if (!length_ns)
		return smi_refuse(error, -ERANGE, "the pause has no length; leave it out");
	if (length_ns > caps->duration_ns)
		return smi_refuse(error, -ERANGE,
				  "the length %s is over the cap of %s; leave it out, or load the module with a larger max_duration (up to 64s)",
				  smi_time(length_ns).text, smi_time(caps->duration_ns).text);
	trace->pauses[trace->count++] = (struct smi_trace_pause) { start_ns, length_ns };
	trace->longest_ns = max(trace->longest_ns, length_ns);
	return 0;
}

int smi_trace_add_line(struct smi_trace *trace, char *line, const struct smi_caps *caps,
		       struct smi_error *error)
{
	const char *first = smi_next_word(&line), *second = smi_next_word(&line);
	bool ends = first && !strcmp(first, "loop");
	u64 start_ns = 0, time_ns;

	if (!first || *first == '#')
		return 0;
	if (trace->loop_ns)
		return smi_refuse(error, -EINVAL,
				  "the list ended with its loop; put that line last");
	if (!second || smi_next_word(&line) || !smi_parse_time(second, &time_ns) ||
	    (!ends && !smi_parse_time(first, &start_ns)))
		return smi_refuse(error, -EINVAL,
				  "write a start and a length with units, like 10ms 150us, or a last line like loop 60s");
	return ends ? close_loop(trace, time_ns, caps, error) :
		      add_pause(trace, start_ns, time_ns, caps, error);
}
