// SPDX-License-Identifier: GPL-2.0-only
/* Parses, validates and formats the settings of a load. Nothing here keeps state. */
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "chipset_regs.h"
#include "parse.h"
#include "settings.h"

#define REAL_GENERATOR_NAMES "delay", "blackbox", "chipset", "stall", "integrity"

const char *const smi_generator_names[] = {
	REAL_GENERATOR_NAMES, "sham", NULL
};

static const char *const imitated_names[] = { REAL_GENERATOR_NAMES, NULL };
static const char *const timing_names[] = { "fixed", "random", "gap", "trace", NULL };
static const char *const wait_names[] = { "detector", NULL };

enum {
	GENERATOR, IMITATES, PERIOD, DURATION, BURST, CODE, TIMING, TIMEOUT, SEED, PHASE, OFFSET,
	WAIT, KEYS
};

static const struct smi_key keys[KEYS] = {
	[GENERATOR]	= { "generator", SMI_KEY_CHOICE, .choices = smi_generator_names },
	[IMITATES]	= { "imitates", SMI_KEY_CHOICE, .choices = imitated_names },
	[PERIOD]	= { "period", SMI_KEY_TIME, NSEC_PER_USEC, SMI_TIME_MAX_NS },
	[DURATION]	= { "duration", SMI_KEY_TIME, NSEC_PER_USEC, SMI_MAX_PAUSE_NS },
	[BURST]		= { "burst", SMI_KEY_NUMBER, 1, SMI_MAX_BURST },
	[CODE]		= { "code", SMI_KEY_NUMBER, 0, U8_MAX },
	[TIMING]	= { "timing", SMI_KEY_CHOICE, .choices = timing_names },
	[TIMEOUT]	= { "timeout", SMI_KEY_TIME, NSEC_PER_USEC, SMI_TIME_MAX_NS },
	[SEED]		= { "seed", SMI_KEY_NUMBER, 0, U32_MAX },
	[PHASE]		= { "phase", SMI_KEY_TIME, 0, SMI_TIME_MAX_NS },
	[OFFSET]	= { "offset", SMI_KEY_TIME, 0, SMI_TIME_MAX_NS },
	[WAIT]		= { "wait", SMI_KEY_CHOICE, .choices = wait_names },
};

u64 smi_settings_span_ns(const struct smi_settings *settings)
{
	return settings->burst * settings->duration_ns + (settings->burst - 1) * SMI_BURST_GAP_NS;
}

u64 smi_settings_cycle_ns(const struct smi_settings *settings)
{
	return settings->period_ns +
	       (settings->timing == SMI_GAP ? smi_settings_span_ns(settings) : 0);
}

static int check_chipset(const struct smi_settings *settings, struct smi_error *error)
{
	if (settings->once)
		return smi_refuse(error, -EINVAL,
				  "the chipset's timers have no single shot; use start with a timeout");
	if (settings->burst > 1 || settings->timing != SMI_FIXED || settings->has_phase)
		return smi_refuse(error, -EINVAL,
				  "the chipset's timers keep their own time; remove burst, timing and phase");
	if (!chipset_find_rate(settings->period_ns))
		return smi_refuse(error, -EINVAL,
				  "the chipset has no such timer; use a period of 1.5ms, 16ms, 32ms, 64ms, 8s, 16s, 32s or 64s");
	return 0;
}

static int check_length(const struct smi_settings *settings, const struct smi_caps *caps,
			struct smi_error *error)
{
	u64 busy_ns = settings->burst * settings->duration_ns;

	if (busy_ns <= caps->duration_ns)
		return 0;
	return smi_refuse(error, -ERANGE,
			  "%s (%s) is over the cap of %s; shorten it, or load the module with a larger max_duration (up to 64s)",
			  settings->burst > 1 ? "duration x burst" : "duration",
			  smi_time(busy_ns).text, smi_time(caps->duration_ns).text);
}

static int check_period(const struct smi_settings *settings, const struct smi_caps *caps,
			struct smi_error *error)
{
	u64 span_ns = smi_settings_span_ns(settings);
	u64 cycle_ns = smi_settings_cycle_ns(settings);

	if (cycle_ns < settings->burst * (NSEC_PER_SEC / SMI_MAX_RATE))
		return smi_refuse(error, -ERANGE,
				  "that is over the cap of %d SMIs a second; lengthen the period",
				  SMI_MAX_RATE);
	if (span_ns * 100 > cycle_ns * caps->share)
		return smi_refuse(error, -ERANGE,
				  "%s in every %s is over the cap of %u%% of the time; lengthen the period, or load the module with a larger max_share (up to 99)",
				  smi_time(span_ns).text, smi_time(cycle_ns).text, caps->share);
	if (settings->has_phase && settings->timing != SMI_FIXED)
		return smi_refuse(error, -EINVAL, "phase needs timing=fixed; remove one of them");
	if (settings->phase_ns >= settings->period_ns)
		return smi_refuse(error, -ERANGE, "phase is not below the period; shorten it");
	return 0;
}

static int check(const struct smi_settings *settings, const struct smi_caps *caps,
		 struct smi_error *error)
{
	int err = check_length(settings, caps, error);

	if (!err && settings->imitates == SMI_CHIPSET)
		err = check_chipset(settings, error);
	if (!err && !settings->once && settings->timing != SMI_TRACE)
		err = check_period(settings, caps, error);
	return err;
}

/* Returns the generator whose timers the load uses. A sham imitates delay by default. */
static enum smi_generator_id imitated(const struct smi_value *values)
{
	if (values[GENERATOR].number != SMI_SHAM)
		return values[GENERATOR].number;
	return values[IMITATES].given ? values[IMITATES].number : SMI_DELAY;
}

static int check_trace_keys(const struct smi_value *values, bool once, struct smi_error *error)
{
	if (imitated(values) != SMI_DELAY && imitated(values) != SMI_STALL)
		return smi_refuse(error, -EINVAL,
				  "a trace needs generator=delay or stall, or a sham of one");
	if (once)
		return smi_refuse(error, -EINVAL, "a trace loops; use start with a timeout");
	if (values[PERIOD].given || values[DURATION].given || values[BURST].given ||
	    values[CODE].given)
		return smi_refuse(error, -EINVAL,
				  "a trace has its own times; remove period, duration, burst and code");
	if (values[PHASE].given && (values[OFFSET].given || values[WAIT].given))
		return smi_refuse(error, -EINVAL, "phase goes with no offset or wait; remove one");
	return 0;
}

static int check_keys(const struct smi_value *values, bool once, struct smi_error *error)
{
	enum smi_generator_id generator = values[GENERATOR].number;

	if (!values[GENERATOR].given)
		return smi_refuse(error, -EINVAL,
				  "no generator is given; add generator=delay, blackbox, chipset or stall");
	if (generator != SMI_SHAM && values[IMITATES].given)
		return smi_refuse(error, -EINVAL, "only sham takes imitates; remove it");
	if (values[TIMING].number == SMI_TRACE)
		return check_trace_keys(values, once, error);
	if (values[OFFSET].given || values[WAIT].given)
		return smi_refuse(error, -EINVAL, "offset and wait need timing=trace; remove them");
	if (!once && !values[PERIOD].given)
		return smi_refuse(error, -EINVAL, "start needs a period; add one like period=10ms");
	if (generator != SMI_BLACKBOX && generator != SMI_CHIPSET && generator != SMI_SHAM &&
	    !values[DURATION].given)
		return smi_refuse(error, -EINVAL, "%s needs a duration; add one like duration=5ms",
				  smi_generator_names[generator]);
	if (generator == SMI_BLACKBOX && values[DURATION].given)
		return smi_refuse(error, -EINVAL,
				  "the firmware decides a blackbox SMI's length; remove duration");
	if (generator != SMI_BLACKBOX && values[CODE].given)
		return smi_refuse(error, -EINVAL, "only blackbox takes a code; remove it");
	return 0;
}

int smi_settings_parse(char *input, const struct smi_caps *caps, struct smi_settings *settings,
		       struct smi_error *error)
{
	struct smi_value values[KEYS];
	int err;

	err = smi_parse_args(input, keys, values, KEYS, error) ?:
	      check_keys(values, settings->once, error);
	if (err)
		return err;

	settings->generator = values[GENERATOR].number;
	settings->imitates = imitated(values);
	settings->timing = values[TIMING].number;
	settings->period_ns = values[PERIOD].number;
	settings->duration_ns = values[DURATION].number;
	settings->timeout_ns = values[TIMEOUT].number;
	settings->phase_ns = values[PHASE].number;
	settings->has_phase = values[PHASE].given;
	settings->offset_ns = values[OFFSET].number;
	settings->waits = values[WAIT].given;
	if (values[BURST].given)
		settings->burst = values[BURST].number;
	if (values[CODE].given)
		settings->code = values[CODE].number;
	if (values[SEED].given)
		settings->seed = values[SEED].number;
	return check(settings, caps, error);
}

int smi_settings_set_rate(u64 millihertz, const struct smi_caps *caps,
			  struct smi_settings *settings, struct smi_error *error)
{
	if (settings->timing == SMI_TRACE)
		return smi_refuse(error, -EINVAL,
				  "the last load was a trace, which has its own rate; start another through control");
	settings->once = false;
	settings->period_ns = max(settings->burst * 1000ULL * NSEC_PER_SEC / millihertz, 1ULL);
	settings->phase_ns %= settings->period_ns;
	if (settings->timing == SMI_GAP)
		settings->timing = SMI_FIXED;
	if (settings->imitates == SMI_CHIPSET)
		settings->period_ns = chipset_round_period(settings->period_ns);
	return check(settings, caps, error);
}

static __printf(3, 4) void append(char *text, size_t size, const char *format, ...)
{
	size_t length = strlen(text);
	va_list args;

	va_start(args, format);
	vsnprintf(text + length, size - length, format, args);
	va_end(args);
}

void smi_settings_format(const struct smi_settings *settings, char *text, size_t size)
{
	snprintf(text, size, "generator=%s", smi_generator_names[settings->generator]);
	if (settings->generator == SMI_SHAM)
		append(text, size, " imitates=%s", smi_generator_names[settings->imitates]);
	if (settings->period_ns)
		append(text, size, " period=%s", smi_time(settings->period_ns).text);
	if (settings->duration_ns)
		append(text, size, " duration=%s", smi_time(settings->duration_ns).text);
	if (settings->burst > 1)
		append(text, size, " burst=%u", settings->burst);
	if (settings->generator == SMI_BLACKBOX)
		append(text, size, " code=0x%02x", settings->code);
	if (settings->timing != SMI_FIXED)
		append(text, size, " timing=%s", timing_names[settings->timing]);
	if (settings->timing == SMI_RANDOM)
		append(text, size, " seed=%u", settings->seed);
	if (settings->has_phase)
		append(text, size, " phase=%s", smi_time(settings->phase_ns).text);
	if (settings->offset_ns)
		append(text, size, " offset=%s", smi_time(settings->offset_ns).text);
	if (settings->waits)
		append(text, size, " wait=%s", wait_names[0]);
	if (settings->timeout_ns)
		append(text, size, " timeout=%s", smi_time(settings->timeout_ns).text);
}
