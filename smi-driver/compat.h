/* SPDX-License-Identifier: GPL-2.0-only */
/* Provides today's kernel interfaces on older kernels, by the compile tests of features.sh. */
#ifndef SMI_COMPAT_H
#define SMI_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/proc_fs.h>
#include <linux/sched/isolation.h>
#include <asm/msr.h>

#include "features.h"

#ifndef HAVE_HK_TYPE
#define HK_TYPE_TICK HK_FLAG_TICK
#endif

#ifndef HAVE_RDMSRQ_SAFE
#define rdmsrq_safe rdmsrl_safe
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

/* Linux 5.10. Without the flag, PREEMPT_RT runs the work in a thread, with interrupts on. */
#ifndef IRQ_WORK_INIT_HARD
#define IRQ_WORK_INIT_HARD(function) \
	((struct irq_work){ .flags = ATOMIC_INIT(IRQ_WORK_HARD_IRQ), .func = (function) })
#endif

#endif
