/* SPDX-License-Identifier: GPL-2.0-only */
/* The project's SMI handler in the firmware. */
#ifndef SMI_HANDLER_H
#define SMI_HANDLER_H

#include "events.h"
#include "error.h"

/* Checks that the handler is present and serves @duration_ns. Raises no SMI. */
int smi_handler_check(u64 duration_ns, struct smi_error *error);

/* From here to smi_handler_take_held(): on CPU 0 with interrupts off, once the check has passed. */

/* Asks for one delay, and returns the command byte that has it served. */
u8 smi_handler_request(u64 duration_ns);

/* Leaves no request for a later SMI. Returns true if one had not been served. */
bool smi_handler_withdraw(void);

/* Has the handler lengthen the SMIs of a timer, for a few seconds: call it again to go on. */
void smi_handler_hold(u64 duration_ns, u64 period_ns);
void smi_handler_release(void);

/* Takes the next lengthened SMI from the handler's log, all but start_ns, if there is one. */
bool smi_handler_take_held(struct smi_event *event);

void smi_handler_init(void);
void smi_handler_exit(void);

#endif
