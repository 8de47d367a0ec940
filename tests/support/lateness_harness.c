// SPDX-License-Identifier: MIT
/* Gives the agent's lateness.c rounds of made-up readings: PERIOD COUNT, then TIME LATE SMIS. */
#include <stdio.h>

#include "lateness.h"

int main(void)
{
	static struct reading readings[1 << 15];
	struct sample_totals sum = { 0 };
	u64 period_ns;
	int count;

	while (scanf("%lu %d", &period_ns, &count) == 2) {
		for (struct reading *at = readings; at < readings + count; at++)
			if (scanf("%lu %ld %u", &at->time_ns, &at->late_ns, &at->smis) != 3)
				return 1;
		sum = account_readings(readings, count, period_ns, 0);
	}
	printf("# smi_count=%lu samples=%lu watched_ns=%lu noise_ns=%lu smm_ns=%lu chance_ns=%lu "
	       "hidden_ns=%lu smi_max_ns=%lu other_max_ns=%lu", sum.smi_count, sum.samples,
	       sum.watched_ns, sum.noise_ns, sum.smm_ns, sum.chance_ns, sum.hidden_ns,
	       sum.smi_max_ns, sum.other_max_ns);
	return 0;
}
