/* SPDX-License-Identifier: MIT */
/* The agent's commands. Each has a file of its name, and returns the exit status. */
#include "common.h"

int spin_command(const struct options *options);
int sample_command(const struct options *options);
int count_command(const struct options *options);
int trace_command(const struct options *options);
int clock_command(const struct options *options);
int send_command(const struct options *options);
int wakeups_command(const struct options *options);
