// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where each Intel chipset keeps its SMI registers, by the PCI id of 00:1f.0.
 * docs/hardware.md gives the sources. A field that they do not settle is left out,
 * which refuses that timer.
 */
#include <linux/kernel.h>

#include "chipset_regs.h"

/* Shares a byte with SWSMI_RATE_SEL in configuration space. */
#define PWR_FLR 0x02

static const struct chipset_layout ich = {
	CHIPSET_LPC, true, 0x30, { { 0xa4, 6, PWR_FLR }, { 0xa0, 0 } }
};

static const struct chipset_layout pmc = {
	CHIPSET_PMC, true, 0x30, { { 0xa4, 6, PWR_FLR }, { 0xa0, 0 } }
};

static const struct chipset_layout pwrm = {
	CHIPSET_PWRM, false, 0x30, { { 0x1020, 6 }, { 0x1020, 1 } }
};

/* The sources disagree on PER_SMI_SEL. */
static const struct chipset_layout c620 = { CHIPSET_PMC, true, 0x30, { { 0xa4, 6, PWR_FLR } } };

/* These are known well enough to tell whether SMIs are enabled, and no further. */
static const struct chipset_layout atom = { CHIPSET_LPC, false, 0x30 };
static const struct chipset_layout apollo_lake = { CHIPSET_LPC, false, 0x40 };

static const struct chipset_model models[] = {
	{ 0x2912, 0x2912, "ICH9", &ich },
	{ 0x2914, 0x2914, "ICH9", &ich },
	{ 0x2916, 0x2919, "ICH9", &ich },
	{ 0x3a14, 0x3a14, "ICH10", &ich },
	{ 0x3a16, 0x3a16, "ICH10", &ich },
	{ 0x3a18, 0x3a18, "ICH10", &ich },
	{ 0x3a1a, 0x3a1a, "ICH10", &ich },
	{ 0x3b00, 0x3b1f, "5 series", &ich },
	{ 0x1c41, 0x1c5f, "6 series", &ich },
	{ 0x1e40, 0x1e5f, "7 series", &ich },
	{ 0x1d40, 0x1d41, "C600", &ich },
	{ 0x8c40, 0x8c5f, "8 series", &ich },
	{ 0x9c40, 0x9c47, "8 series", &ich },
	{ 0x8cc1, 0x8cc6, "9 series", &ich },
	{ 0x9cc1, 0x9cc9, "9 series", &ich },
	{ 0x8d40, 0x8d4f, "C610", &ich },

	{ 0x9d41, 0x9d58, "100 series", &pmc, 0x9d21 },
	{ 0xa140, 0xa15f, "100 series", &pmc, 0xa121 },
	{ 0xa2c4, 0xa2cc, "200 series", &pmc, 0xa2a1 },
	{ 0xa2d2, 0xa2d3, "200 series", &pmc, 0xa2a1 },
	{ 0xa1c1, 0xa1cd, "C620", &c620, 0xa1a1 },
	{ 0xa242, 0xa24c, "C620", &c620, 0xa221 },

	{ 0x9d80, 0x9d8f, "300 series", &pwrm },
	{ 0xa300, 0xa30f, "300 series", &pwrm },
	{ 0x0280, 0x028f, "400 series", &pwrm },
	{ 0x0680, 0x069f, "400 series", &pwrm },
	{ 0xa080, 0xa09f, "500 series", &pwrm },
	{ 0x4380, 0x439f, "500 series", &pwrm },
	{ 0x4b00, 0x4b0f, "Elkhart Lake", &pwrm },
	{ 0x4d80, 0x4d8f, "Jasper Lake", &pwrm },
	{ 0x5180, 0x519f, "600 series", &pwrm },
	{ 0x5480, 0x549f, "Alder Lake-N", &pwrm },
	{ 0x7a80, 0x7a9f, "600 series", &pwrm },
	{ 0x7a00, 0x7a1f, "700 series", &pwrm },
	{ 0x7f00, 0x7f1f, "800 series", &pwrm },
	{ 0x7e00, 0x7e0f, "Meteor Lake", &pwrm },
	{ 0xa800, 0xa80f, "Lunar Lake", &pwrm },
	{ 0xe300, 0xe31f, "Panther Lake", &pwrm },
	{ 0xe400, 0xe41f, "Panther Lake", &pwrm },
	{ 0x1b80, 0x1b8f, "C740", &pwrm },

	{ 0x0f1c, 0x0f1c, "Bay Trail", &atom },
	{ 0x229c, 0x229c, "Braswell", &atom },
	{ 0x19dc, 0x19dc, "Denverton", &atom },
	{ 0x5ae8, 0x5ae8, "Apollo Lake", &apollo_lake },
	{ 0x3197, 0x3197, "Gemini Lake", &apollo_lake },
	{ 0x31e8, 0x31e8, "Gemini Lake", &apollo_lake },
};

const struct chipset_model *chipset_find_model(u16 id)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(models); i++)
		if (id >= models[i].first_id && id <= models[i].last_id)
			return &models[i];
	return NULL;
}
