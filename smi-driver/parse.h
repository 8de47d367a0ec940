/* SPDX-License-Identifier: GPL-2.0-only */
/* Parses the commands that users write to /proc: a verb, then key=value arguments. */
#ifndef SMI_PARSE_H
#define SMI_PARSE_H

#include <linux/types.h>

#include "error.h"

#define SMI_COMMAND_MAX	512
#define SMI_TIME_MAX_NS	(366ULL * 86400 * 1000000000)

enum smi_key_type {
	SMI_KEY_TIME,	/* 1.43ms, in nanoseconds */
	SMI_KEY_NUMBER,	/* decimal, or hexadecimal after 0x */
	SMI_KEY_CHOICE,	/* the index of one of .choices, which ends with NULL */
	SMI_KEY_TEXT,	/* left for the caller to read */
};

/* A key that a command takes. Times and numbers must lie in [min, max]. */
struct smi_key {
	const char *name;
	enum smi_key_type type;
	u64 min, max;
	const char *const *choices;
};

struct smi_value {
	bool given;
	u64 number;
	const char *text;	/* points into the parsed command */
};

/* Copies one write from user space, in lower case and terminated. May sleep. */
int smi_copy_command(char command[SMI_COMMAND_MAX], const char __user *from, size_t size,
		     struct smi_error *error);

/* Cuts the next word off *@rest. Returns NULL at the end. */
char *smi_next_word(char **rest);

/* Parses all of @input into @values, which runs parallel to @keys. */
int smi_parse_args(char *input, const struct smi_key *keys, struct smi_value *values,
		   size_t count, struct smi_error *error);

/* These return false for text that is malformed or too large. */
bool smi_parse_time(const char *text, u64 *ns);
bool smi_parse_decimal(const char *text, u64 scale, u64 *scaled);

struct smi_time_text {
	char text[32];
};

/* Formats a time exactly and briefly, as in smi_refuse(..., "%s", smi_time(ns).text). */
struct smi_time_text smi_time(u64 ns);

#endif
