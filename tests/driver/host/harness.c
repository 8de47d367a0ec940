// SPDX-License-Identifier: GPL-2.0-only
/* Holds the driver's structures, so that the tests pass only numbers and text. */
#include "chipset_watch.h"
#include "parse.h"
#include "schedule.h"

static struct smi_error error;
static struct smi_settings settings;
static struct smi_schedule schedule;
static struct smi_caps caps;
static struct chipset_io io;
static struct chipset chipset;
static struct chipset_watch watch;
static struct chipset_sham sham;

const char *last_error(void) { return error.text; }

int parse(const char *text, u64 size, u64 once, u64 max_duration_ns, u64 max_share)
{
	char command[SMI_COMMAND_MAX];

	caps = (struct smi_caps) { max_duration_ns, max_share };
	settings = (struct smi_settings) { .burst = 1, .once = once };
	return smi_copy_command(command, text, size, &error) ?:
	       smi_settings_parse(command, &caps, &settings, &error);
}

int set_rate(u64 millihertz) { return smi_settings_set_rate(millihertz, &caps, &settings, &error); }

const char *formatted(void)
{
	static char text[200];

	smi_settings_format(&settings, text, sizeof(text));
	return text;
}

/* Plays the parsed load from time 0, with SMIs of one length. Returns the periods missed. */
u64 play(u64 *starts_ns, u64 count, u64 length_ns, u64 latency_ns, u64 wall_ns)
{
	smi_schedule_start(&schedule, &settings, caps.share, 0, wall_ns);
	for (u64 i = 0; i < count; i++) {
		starts_ns[i] = schedule.due_ns + latency_ns;
		smi_schedule_catch_up(&schedule, starts_ns[i]);
		smi_schedule_advance(&schedule, starts_ns[i] + length_ns, length_ns);
	}
	return schedule.missed;
}

int identify(void *read, void *write, u64 event_port, u64 control_port)
{
	io = (struct chipset_io) { read, write };
	return chipset_identify(&chipset, &io, event_port, control_port, &error);
}

int check_smm(void) { return chipset_check_smm(&chipset, &error); }

int arm(u64 period_ns, u64 count)
{
	int err = chipset_arm(&chipset, chipset_find_rate(period_ns), &error);

	if (!err)
		chipset_watch_start(&watch, &chipset, 0, count);
	return err;
}

const char *poll_timer(u64 now_ns, u64 count)
{
	return chipset_watch_poll(&watch, &chipset, now_ns, count);
}

void disarm(void) { chipset_disarm(&chipset); }
u64 next_poll_ns(void) { return watch.next_ns; }
u64 fired(void) { return watch.fired; }
u64 missed(void) { return watch.missed; }

void start_sham(u64 period_ns, u64 length_ns)
{
	chipset_sham_start(&sham, &chipset, period_ns, length_ns, 0);
}

u64 poll_sham(u64 now_ns) { return chipset_sham_poll(&sham, now_ns); }
u64 sham_fired(void) { return sham.watch.fired; }
