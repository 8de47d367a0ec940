// SPDX-License-Identifier: GPL-2.0-only
/*
 * The blackbox generator: a byte to the command port, and the firmware does what it does.
 *
 * No byte is safe on every firmware; some erase flash or cut the power. Two that the
 * open firmwares ignore are allowed, and others only on the owner's word at load time.
 */
#include <linux/kernel.h>
#include <linux/moduleparam.h>
#include <linux/string.h>

#include "generator.h"
#include "port.h"

#define UNDISPATCHED_CODE 0xff

static u8 allow_codes[U8_MAX + 1];
static unsigned int allowed_count;
module_param_array(allow_codes, byte, &allowed_count, 0444);
MODULE_PARM_DESC(allow_codes, "Command codes that blackbox may write, besides 0x00 and 0xff");

/* This is a backstop for a list written as a range. It cannot be complete. */
static const char *known_harm(u8 code)
{
	switch (code) {
	case 0x22:
	case 0x23:
		return "is reported to erase or write flash on AMI firmware";
	case 0xa0:
		return "powers off Dell servers";
	case 0xaa:
		return "unlocks the flash on AMD firmware";
	case 0xed:
		return "erases or writes flash on coreboot";
	default:
		return NULL;
	}
}

static int blackbox_check_settings(const struct smi_settings *settings, struct smi_error *error)
{
	u8 code = settings->code;
	int err = smi_port_check_code(code, error);

	if (err)
		return err;
	if (known_harm(code))
		return smi_refuse(error, -EPERM,
				  "code 0x%02x %s and is always refused; choose another",
				  code, known_harm(code));
	if (code == SMI_DEFAULT_CODE || code == UNDISPATCHED_CODE ||
	    memchr(allow_codes, code, allowed_count))
		return 0;
	return smi_refuse(error, -EPERM,
			  "code 0x%02x is not on the allow-list; if it is harmless on this firmware, load the module with allow_codes=0x%02x",
			  code, code);
}

static const char *blackbox_fire(const struct smi_settings *settings, struct smi_event *event,
				 struct smi_progress *progress)
{
	smi_port_raise(settings->code, event);
	return NULL;
}

const struct smi_generator smi_blackbox_generator = {
	.check_machine = smi_port_check,
	.check_settings = blackbox_check_settings,
	.fire = blackbox_fire,
};
