/* SPDX-License-Identifier: GPL-2.0-only */
/* The SMI command port, which the FADT names. */
#ifndef SMI_PORT_H
#define SMI_PORT_H

#include "events.h"
#include "error.h"

/* Checks that a write to the port is allowed and would raise an SMI. Raises none. May sleep. */
int smi_port_check(struct smi_error *error);

/* Refuses a @code with which the FADT asks something of the firmware. */
int smi_port_check_code(u8 code, struct smi_error *error);

/* Writes @code and times the SMI. CPU 0, interrupts off. */
void smi_port_raise(u8 code, struct smi_event *event);

/* Does what smi_port_raise() does outside the time that it measures, and writes nothing. */
void smi_port_imitate(struct smi_event *event);

/* Leaves the no-op in the port, which costs one SMI. CPU 0, interrupts off. */
void smi_port_scrub(void);

#endif
