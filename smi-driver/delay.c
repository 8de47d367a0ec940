// SPDX-License-Identifier: GPL-2.0-only
/* The delay generator raises an SMI in which our handler holds every CPU for a set time. */
#include "generator.h"
#include "handler.h"
#include "port.h"

static int delay_check_machine(struct smi_error *error)
{
	return smi_port_check(error) ?: smi_handler_check(0, error);
}

static int delay_check_settings(const struct smi_settings *settings, struct smi_error *error)
{
	return smi_handler_check(settings->duration_ns, error);
}

static const char *delay_fire(const struct smi_settings *settings, struct smi_event *event,
			      struct smi_progress *progress)
{
	smi_port_raise(smi_handler_request(settings->duration_ns), event);
	return smi_handler_withdraw() ? "no_answer" : NULL;
}

const struct smi_generator smi_delay_generator = {
	.check_machine = delay_check_machine,
	.check_settings = delay_check_settings,
	.fire = delay_fire,
};
