/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SMI_ERROR_H
#define SMI_ERROR_H

#include <linux/types.h>

/* An error is one printable line that says why something was refused, and the fix. */
struct smi_error {
	char text[224];
};

/* Fills @error and returns @err, a negative errno. Any context. */
__printf(3, 4) int smi_refuse(struct smi_error *error, int err, const char *format, ...);

#endif
