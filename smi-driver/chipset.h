/* SPDX-License-Identifier: GPL-2.0-only */
/* This machine's chipset, and the chipset generator. */
#ifndef SMI_CHIPSET_H
#define SMI_CHIPSET_H

#include "words.h"

/* Refuses if the chipset is a known one and has SMIs turned off. It only reads. */
int smi_chipset_check_smm(struct smi_error *error);

void smi_chipset_init(void);
void smi_chipset_exit(void);

#endif
