/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SMI_DOM0_H
#define SMI_DOM0_H

#include <linux/types.h>

/* Reads how long Xen has let CPU 0 run, SMIs included. Returns false outside dom0. */
bool smi_dom0_running_ns(u64 *running_ns);

#endif
