// SPDX-License-Identifier: GPL-2.0-only
/*
 * The chipset generator: SMIs from the timers of an Intel chipset.
 *
 * Firmware that does not acknowledge a timer's SMI gets it again at once, for ever, and
 * nothing tells beforehand whether it will. Hence allow_chipset. The register logic is
 * in chipset_regs.c; this file connects it to the machine.
 */
#include <linux/acpi.h>
#include <linux/io.h>
#include <linux/moduleparam.h>
#include <linux/pci.h>
#include <linux/sizes.h>

#include "chipset.h"
#include "chipset_watch.h"
#include "clock.h"
#include "counter.h"
#include "detector.h"
#include "generator.h"
#include "handler.h"
#include "port.h"

#define PWRM_MAPPED_SIZE SZ_8K

static bool allow_chipset;
module_param(allow_chipset, bool, 0444);
MODULE_PARM_DESC(allow_chipset, "Allow the chipset's SMI timers, which hang some firmware for good");

/* Set at load time. */
static struct pci_dev *lpc, *pmc;
static void __iomem *pwrm;
static struct smi_error unidentified;

/* Changed on CPU 0 with interrupts off. */
static struct chipset chipset;
static struct chipset_watch watch;
static u64 duration_ns;
static u64 lengthened;

static u32 read_config(struct pci_dev *device, u32 offset, int bytes)
{
	u32 dword;
	u8 byte;

	if (!device)
		return U32_MAX;
	if (bytes == 1)
		return pci_read_config_byte(device, offset, &byte) ? U8_MAX : byte;
	return pci_read_config_dword(device, offset, &dword) ? U32_MAX : dword;
}

static u32 machine_read(enum chipset_space space, u32 offset, int bytes)
{
	switch (space) {
	case CHIPSET_PORT:
		return inl(offset);
	case CHIPSET_PWRM:
		if (!pwrm)
			return U32_MAX;
		return bytes == 1 ? readb(pwrm + offset) : readl(pwrm + offset);
	default:
		return read_config(space == CHIPSET_LPC ? lpc : pmc, offset, bytes);
	}
}

/* Ports are written four bytes wide and all else one. iTCO_wdt may hold the ports' region. */
static void machine_write(enum chipset_space space, u32 offset, int bytes, u32 value)
{
	if (space == CHIPSET_PORT)
		outl(value, offset);
	else if (space == CHIPSET_PWRM)
		writeb(value, pwrm + offset);
	else
		pci_write_config_byte(space == CHIPSET_LPC ? lpc : pmc, offset, value);
}

static const struct chipset_io machine_io = { machine_read, machine_write };

int smi_chipset_check_smm(struct smi_error *error)
{
	return chipset.model ? chipset_check_smm(&chipset, error) : 0;
}

static bool has_counter(void)
{
	unsigned long flags;
	bool trusted;
	u32 count;

	local_irq_save(flags);
	trusted = smi_counter_read(&count);
	local_irq_restore(flags);
	return trusted;
}

static int chipset_check_machine(struct smi_error *error)
{
	struct smi_error other_timer;
	int err = smi_port_check(error);

	if (err)
		return err;
	if (!chipset.model)
		return smi_refuse(error, -ENODEV, "%s", unidentified.text);
	if (chipset.emulated && num_present_cpus() > 1)
		return smi_refuse(error, -ENODEV,
				  "QEMU sends timer SMIs to one CPU, and OVMF hangs waiting for the others; boot with one CPU");
	if (!allow_chipset)
		return smi_refuse(error, -EPERM,
				  "timer SMIs hang some firmware until the power is cut; to accept that, load the module with allow_chipset=1");
	if (!has_counter())
		return smi_refuse(error, -ENODEV,
				  "timer SMIs cannot be followed without an SMI counter; use another generator");
	if (!chipset_check_timer(&chipset, CHIPSET_PERIODIC, &other_timer))
		return 0;
	return chipset_check_timer(&chipset, CHIPSET_SWSMI, error);
}

static int chipset_check_settings(const struct smi_settings *settings, struct smi_error *error)
{
	int err = settings->duration_ns ? smi_handler_check(settings->duration_ns, error) : 0;

	return err ?: chipset_check_timer(&chipset, chipset_find_rate(settings->period_ns)->timer,
					  error);
}

static int chipset_start(const struct smi_settings *settings, struct smi_error *error)
{
	u32 count = 0;
	int err;

	/* Without a status bit to go by, firmware in QEMU takes each SMI for a port write. */
	if (chipset.emulated)
		smi_port_scrub();

	smi_counter_read_raw(&count);
	err = chipset_arm(&chipset, chipset_find_rate(settings->period_ns), error);
	if (err)
		return err;
	chipset_watch_start(&watch, &chipset, ktime_get_ns(), count);
	lengthened = 0;
	duration_ns = settings->duration_ns;
	if (duration_ns) {
		smi_handler_release();
		smi_handler_hold(duration_ns, settings->period_ns);
	}
	return 0;
}

/*
 * Only the handler can tell when a timer's SMI came and how long it was made. Whatever it
 * lengthened is part of the dose, even an SMI of the firmware's own.
 */
static void add_events(void)
{
	static const struct smi_event untimed = { SMI_UNKNOWN, SMI_UNKNOWN, 1, SMI_UNKNOWN };
	struct smi_event event = untimed;

	while (duration_ns && smi_handler_take_held(&event)) {
		if (event.start_tsc != SMI_UNKNOWN)
			event.start_ns = smi_tsc_to_raw_ns(event.start_tsc);
		smi_events_add(&event);
		event = untimed;
		lengthened++;
	}
	while (smi_events_added() < watch.fired)
		smi_events_add(&untimed);
}

static const char *chipset_poll(struct smi_progress *progress)
{
	const char *reason;
	u32 count;

	if (!smi_counter_read_raw(&count))
		return "no_answer";
	reason = chipset_watch_poll(&watch, &chipset, ktime_get_ns(), count);
	add_events();
	if (duration_ns)
		smi_handler_hold(duration_ns, chipset.armed->period_ns);
	if (chipset_is_one_shot(&chipset))
		smi_detector_expect(watch.next_ns, false);

	progress->smm_ns = duration_ns ? lengthened * duration_ns : SMI_UNKNOWN;
	progress->missed = watch.missed;
	progress->due_ns = watch.next_ns;
	return reason;
}

static void chipset_stop(struct smi_progress *progress)
{
	/* In this order, so that no SMI comes after the last count. */
	chipset_disable(&chipset);
	chipset_poll(progress);
	chipset_disarm(&chipset);
	if (duration_ns)
		smi_handler_release();
}

const struct smi_generator smi_chipset_generator = {
	.check_machine = chipset_check_machine,
	.check_settings = chipset_check_settings,
	.arm = chipset_start,
	.poll = chipset_poll,
	.disarm = chipset_stop,
};

/*
 * PWRMBASE is 0xfe000000 only by convention, so it must come from the machine: the PMC's
 * BAR if the firmware left that visible, or else the LPIT, whose residency counter lies
 * in the same 8 KiB.
 */
static phys_addr_t find_pwrm_base(void)
{
	u64 counter;

	if (pmc && pmc->vendor == PCI_VENDOR_ID_INTEL &&
	    (pci_resource_flags(pmc, 0) & IORESOURCE_MEM) &&
	    pci_resource_len(pmc, 0) >= PWRM_MAPPED_SIZE)
		return pci_resource_start(pmc, 0);
	if (!lpit_read_residency_count_address(&counter) && counter % SZ_64K >= SZ_4K &&
	    counter % SZ_64K < PWRM_MAPPED_SIZE)
		return round_down(counter, SZ_64K);
	return 0;
}

static u32 fadt_port(const struct acpi_generic_address *block)
{
	bool is_port = block->space_id == ACPI_ADR_SPACE_SYSTEM_IO && block->address <= U16_MAX;

	return is_port ? block->address : 0;
}

void smi_chipset_init(void)
{
	phys_addr_t base;

	lpc = pci_get_domain_bus_and_slot(0, 0, PCI_DEVFN(0x1f, 0));
	pmc = pci_get_domain_bus_and_slot(0, 0, PCI_DEVFN(0x1f, 2));
	if (chipset_identify(&chipset, &machine_io, fadt_port(&acpi_gbl_FADT.xpm1a_event_block),
			     fadt_port(&acpi_gbl_FADT.xpm1a_control_block), &unidentified))
		return;
	if (!allow_chipset || chipset.model->layout->space != CHIPSET_PWRM)
		return;
	base = find_pwrm_base();
	if (base)
		pwrm = ioremap(base, PWRM_MAPPED_SIZE);
}

void smi_chipset_exit(void)
{
	if (pwrm)
		iounmap(pwrm);
	pci_dev_put(pmc);
	pci_dev_put(lpc);
}
