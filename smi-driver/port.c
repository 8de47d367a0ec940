// SPDX-License-Identifier: GPL-2.0-only
/*
 * The SMI command port, which the FADT names.
 *
 * A write here calls the firmware, which may read and change our registers. The
 * port is never read: on some laptops that is a firmware call too.
 */
#include <linux/acpi.h>
#include <linux/security.h>
#include <asm/alternative.h>

#include "chipset.h"
#include "clock.h"
#include "counter.h"
#include "detector_watch.h"
#include "dom0.h"
#include "port.h"
#include "settings.h"

/* No firmware on silicon enters and leaves SMM faster. */
#define MIN_SMI_NS (10 * NSEC_PER_USEC)

int smi_port_check(struct smi_error *error)
{
	if (security_locked_down(LOCKDOWN_IOPORT))
		return smi_refuse(error, -EPERM,
				  "kernel lockdown forbids port I/O; boot without lockdown and Secure Boot, or use generator=stall");
	if (acpi_disabled || (acpi_gbl_FADT.flags & ACPI_FADT_HW_REDUCED) ||
	    !acpi_gbl_FADT.smi_command || acpi_gbl_FADT.smi_command > U16_MAX)
		return smi_refuse(error, -ENODEV,
				  "the FADT names no SMI command port, so this machine offers no SMM; use generator=stall");
	return smi_chipset_check_smm(error);
}

int smi_port_check_code(u8 code, struct smi_error *error)
{
	const struct acpi_table_fadt *fadt = &acpi_gbl_FADT;
	const struct {
		u8 code;
		const char *name;
	} taken[] = {
		{ fadt->acpi_enable, "ACPI_ENABLE" },
		{ fadt->acpi_disable, "ACPI_DISABLE" },
		{ fadt->s4_bios_request, "S4BIOS_REQ" },
		{ fadt->pstate_control, "PSTATE_CNT" },
		{ fadt->cst_control, "CST_CNT" },
	};
	size_t i;

	/* In the FADT, 0 means unused. */
	for (i = 0; code && i < ARRAY_SIZE(taken); i++)
		if (code == taken[i].code)
			return smi_refuse(error, -EPERM,
					  "code 0x%02x is the FADT's %s and is always refused; choose another",
					  code, taken[i].name);
	return 0;
}

/*
 * Handlers take sub-commands and buffer addresses from these six registers, and return
 * results in them. The SMI may arrive after the OUT has retired, so they are held for
 * a moment. Under a hypervisor PAUSE can give the CPU away, which would count as SMM time.
 */
static void write_port(u16 port, u8 code)
{
	unsigned long ax = code, bx = 0, cx = 0, dx = port, si = 0, di = 0;
	unsigned int turns = 32;

	asm volatile("outb %%al, %%dx\n"
		     ".Lhold%=:\n"
		     ALTERNATIVE("pause", "lfence", X86_FEATURE_HYPERVISOR)
		     "decl %[turns]\n"
		     "jnz .Lhold%=\n"
		     : "+a" (ax), "+b" (bx), "+c" (cx), "+d" (dx), "+S" (si), "+D" (di),
		       [turns] "+r" (turns)
		     : : "cc", "memory");
}

/* Without a counter, an SMI that comes after the write shows only as a jump of the TSC. */
static u64 end_of_late_smi(u64 start_tsc, u64 written_tsc)
{
	u64 shortest = smi_ns_to_ticks(MIN_SMI_NS);
	u64 limit = smi_ns_to_ticks(SMI_ARRIVAL_LIMIT_NS);
	u64 before, now = written_tsc;

	if (written_tsc - start_tsc >= shortest)
		return written_tsc;
	do {
		before = now;
		now = rdtsc_ordered();
		if (now - before >= shortest)
			return now;
	} while (now - written_tsc < limit);
	return written_tsc;
}

void smi_port_raise(u8 code, struct smi_event *event)
{
	u64 end_tsc, ran_before_ns, ran_after_ns;
	bool in_dom0 = smi_dom0_running_ns(&ran_before_ns);
	u32 count, delta = 0;
	bool counted = smi_counter_read_raw(&count);

	event->start_tsc = rdtsc_ordered();
	write_port(acpi_gbl_FADT.smi_command, code);
	end_tsc = rdtsc_ordered();
	counted = counted && smi_counter_await(count, &delta);
	/* A late SMI is over only now; a wait in vain is no part of the length. */
	if (delta)
		end_tsc = rdtsc_ordered();
	else if (!counted)
		end_tsc = end_of_late_smi(event->start_tsc, end_tsc);

	if (in_dom0 && smi_dom0_running_ns(&ran_after_ns)) {
		u64 ran = smi_ns_to_ticks(ran_after_ns - ran_before_ns);

		end_tsc = min(end_tsc, event->start_tsc + ran);
	}

	event->length_ns = smi_ticks_to_ns(end_tsc - event->start_tsc);
	event->count_delta = counted ? delta : SMI_UNKNOWN;
	smi_detector_add_pause(event->start_tsc, end_tsc, delta);
}

void smi_port_imitate(struct smi_event *event)
{
	u64 ran_ns;
	u32 count;

	if (smi_dom0_running_ns(&ran_ns))
		smi_dom0_running_ns(&ran_ns);
	smi_counter_read_raw(&count);
	*event = (struct smi_event) { event->start_ns, .start_tsc = rdtsc_ordered() };
	smi_detector_add_pause(event->start_tsc, event->start_tsc, 0);
}

void smi_port_scrub(void)
{
	struct smi_event event;

	smi_port_raise(SMI_DEFAULT_CODE, &event);
}
