/* SPDX-License-Identifier: GPL-2.0-only */
/* The little of the kernel that the driver's logic needs, so that it runs in a test process. */
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define U8_MAX		0xff
#define U32_MAX		0xffffffffU
#define NSEC_PER_USEC	1000L
#define NSEC_PER_MSEC	1000000L
#define NSEC_PER_SEC	1000000000L

#define __user
#define __printf(a, b)	__attribute__((format(printf, a, b)))
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof(*(a)))
#define BIT(n)		(1UL << (n))
#define min(a, b)	((a) < (b) ? (a) : (b))
#define max(a, b)	((a) > (b) ? (a) : (b))
#define fls(x)		(32 - __builtin_clz(x))

#define mul_u64_u32_shr(a, b, shift)	((u64)(((unsigned __int128)(a) * (b)) >> (shift)))
#define copy_from_user(to, from, size)	(!memcpy(to, from, size))

static inline int kstrtoull(const char *text, unsigned int base, u64 *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, base);
	return errno || end == text || *end || *text == '-' ? -EINVAL : 0;
}
