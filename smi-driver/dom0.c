// SPDX-License-Identifier: GPL-2.0-only
/*
 * Xen's dom0 has only virtual CPUs. When an SMI ends, Xen often gives the real one to a
 * guest, and by the TSC alone that guest's turn would count as part of the SMI.
 */
#include <linux/types.h>

#include "dom0.h"

#ifdef CONFIG_XEN_DOM0
#include <xen/xen.h>
#include <xen/interface/xen.h>
#include <xen/interface/vcpu.h>
#include <asm/xen/hypercall.h>

bool smi_dom0_running_ns(u64 *running_ns)
{
	struct vcpu_runstate_info runstate;

	if (!xen_initial_domain() || HYPERVISOR_vcpu_op(VCPUOP_get_runstate_info, 0, &runstate))
		return false;
	*running_ns = runstate.time[RUNSTATE_running];
	return true;
}
#else
bool smi_dom0_running_ns(u64 *running_ns)
{
	return false;
}
#endif
