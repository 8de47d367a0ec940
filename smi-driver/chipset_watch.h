/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows an armed chipset timer: counts its SMIs, re-arms it, and gives up on it. */
#ifndef SMI_CHIPSET_WATCH_H
#define SMI_CHIPSET_WATCH_H

#include "chipset_regs.h"

struct chipset_watch {
	u64 fired;
	u64 missed;	/* periods since the start, less fired */
	u64 next_ns;	/* when to poll again */

	u64 started_ns;
	u64 armed_ns;
	u64 seen_ns;	/* when the timer last showed life */
	u64 counted;	/* SMIs from any source since the start */
	u32 count;	/* the SMI counter at the last poll */
};

void chipset_watch_start(struct chipset_watch *watch, const struct chipset *chipset, u64 now_ns,
			 u32 count);

/* Safe at any time. Returns NULL, or the reason to disarm. */
const char *chipset_watch_poll(struct chipset_watch *watch, const struct chipset *chipset,
			       u64 now_ns, u32 count);

/* A sham follows a timer that exists only in its model, by the same rules. */
struct chipset_sham {
	struct chipset chipset;	/* it leads to no register */
	struct chipset_watch watch;
	u64 duration_ns;	/* of each modelled SMI */
};

void chipset_sham_start(struct chipset_sham *sham, const struct chipset *real, u64 period_ns,
			u64 duration_ns, u64 now_ns);

/* Safe at any time. Returns when to poll again. */
u64 chipset_sham_poll(struct chipset_sham *sham, u64 now_ns);

#endif
