// SPDX-License-Identifier: GPL-2.0-only
/* Makes one harmless change for as long as it is loaded; or, with times=N, N brief ones. */
#include <linux/delay.h>
#include <linux/module.h>
#include <linux/random.h>

static unsigned long address, cr0_bits;
static unsigned int times, hold_ms, rest_ms;
module_param(address, ulong, 0);
module_param(cr0_bits, ulong, 0);
module_param(times, uint, 0);
module_param(hold_ms, uint, 0);
module_param(rest_ms, uint, 0);

static void set_cr0(unsigned long value)
{
	asm volatile("mov %0, %%cr0" : : "r" (value) : "memory");
}

static void flip(void)
{
	unsigned long flags, cr0;

	local_irq_save(flags);
	cr0 = read_cr0();
	set_cr0(cr0 & ~X86_CR0_WP);
	if (address)
		*(u8 *)address ^= 0x20;
	set_cr0(cr0 ^ cr0_bits);
	local_irq_restore(flags);
}

static int __init tamper_init(void)
{
	unsigned int turn;

	if (!times)
		flip();
	for (turn = 0; turn < times; turn++) {
		unsigned long rest_us = 1000UL * rest_ms + get_random_u32() % (1000 * rest_ms);

		usleep_range(rest_us, rest_us);
		flip();
		usleep_range(1000 * hold_ms, 1000 * hold_ms);
		flip();
	}
	return 0;
}

static void __exit tamper_exit(void)
{
	if (!times)
		flip();
}

module_init(tamper_init);
module_exit(tamper_exit);
MODULE_DESCRIPTION("Harmless changes for the Inspector to find");
MODULE_LICENSE("GPL");
