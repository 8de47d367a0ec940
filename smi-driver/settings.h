/* SPDX-License-Identifier: GPL-2.0-only */
/* Defines the settings of a load, and the rules that they must meet on any machine. */
#ifndef SMI_SETTINGS_H
#define SMI_SETTINGS_H

#include <linux/time64.h>
#include <linux/types.h>

#include "error.h"

#define SMI_MAX_PAUSE_NS	(64ULL * NSEC_PER_SEC)
#define SMI_MAX_RATE		10000
/* Interrupts get this long between the SMIs of a burst. */
#define SMI_BURST_GAP_NS	(50 * NSEC_PER_USEC)
#define SMI_MIN_REST_NS		(20ULL * NSEC_PER_USEC)
#define SMI_MAX_BURST		1000
#define SMI_DEFAULT_CODE	0x00

enum smi_generator_id {
	SMI_DELAY, SMI_BLACKBOX, SMI_CHIPSET, SMI_STALL, SMI_INTEGRITY, SMI_SHAM, SMI_GENERATORS
};

enum smi_timing { SMI_FIXED, SMI_RANDOM, SMI_GAP, SMI_TRACE };

extern const char *const smi_generator_names[];

/* Times are 0 where they were left out. */
struct smi_settings {
	enum smi_generator_id generator;
	enum smi_generator_id imitates;	/* for a sham; otherwise the generator itself */
	enum smi_timing timing;
	u64 period_ns;
	u64 duration_ns;
	u64 timeout_ns;
	u64 phase_ns;
	u64 offset_ns;
	u32 burst;
	u32 seed;
	u8 code;
	bool has_phase;
	bool once;
	bool waits;	/* a trace, for the detector to start */
};

struct smi_caps {
	u64 duration_ns;	/* of one SMI, or of one burst's SMIs together */
	unsigned int share;	/* of the time, in percent */
};

/* Reads SETTINGS over the defaults in @settings, and checks them. */
int smi_settings_parse(char *input, const struct smi_caps *caps, struct smi_settings *settings,
		       struct smi_error *error);

/* Changes @settings to give @millihertz / 1000 SMIs a second, and checks them. */
int smi_settings_set_rate(u64 millihertz, const struct smi_caps *caps,
			  struct smi_settings *settings, struct smi_error *error);

/* Returns the requested time from the start of a burst to its end. */
u64 smi_settings_span_ns(const struct smi_settings *settings);

/* Returns the mean time from one burst to the next, as far as it is known beforehand. */
u64 smi_settings_cycle_ns(const struct smi_settings *settings);

/* Writes the arguments that would give @settings again. */
void smi_settings_format(const struct smi_settings *settings, char *text, size_t size);

#endif
