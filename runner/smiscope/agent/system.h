/* SPDX-License-Identifier: MIT */
/* The little that the agent needs of a C library, so that it runs on any x86-64 Linux. */
#include <asm/unistd.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>

typedef __u32 u32;
typedef __u64 u64;

#define NS_PER_MS	1000000ULL
#define NS_PER_S	1000000000ULL
#define MOST_CPUS	8192
#define CLOCK_MONOTONIC	1
#define CLOCK_THREAD_CPUTIME_ID	3
#define CLOCK_MONOTONIC_RAW	4
#define EINTR		4
#define SIGKILL		9
#define SIGUSR1		10
#define POLLIN		1
#define PROT_READ_WRITE	3
#define MAP_SHARED	0x01
#define MAP_ANONYMOUS	0x20

#define LOAD(place)		__atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value)	__atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define MAX(a, b)		((a) > (b) ? (a) : (b))
#define MIN(a, b)		((a) < (b) ? (a) : (b))

struct pollfd {
	int fd;
	short events, revents;
};

/* Returns a negative errno on failure. */
static inline long call6(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall" : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
	return number;
}

#define CALL6(name, a, b, c, d, e, f, ...) \
	call6(__NR_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(...) CALL6(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

u64 time_on(int clock);
u64 now_ns(void);
/* Shared with children. */
void *map(int fd, size_t size);

/* Output is kept until flush(), which ends the program if nobody reads it. */
void put(const char *text);
void put_number(const char *before, u64 number);
void flush(void);
_Noreturn void die(const char *what, long err);

/* Each reads one from the start of *@text, and moves past it and one more character. */
u64 next_number(const char **text);
/* Reads a list such as 0-3,8. Returns how many. */
int read_cpus(const char *text, int *cpus);

/* Where the count of SMIs may be had. */
struct counter_places {
	const char *devices;	/* the folder of the msr devices */
	bool has_event, vouched_for;
	u32 type;
	u64 config;
};

struct counter {
	enum { NONE, MSR, PERF, PERF_OWN } kind;
	int fd;
	bool trusted;	/* emulators and hypervisors answer 0 for a register that they lack */
};

struct counter_places counter_places(const char *devices, const char *event);
struct perf_event_attr counter_attributes(const struct counter_places *places);
/* With @own, one that counts only while this process runs will do. */
struct counter open_counter(const struct counter_places *places, int cpu, bool own);
/* The low 32 bits, which is all that the register has. A failure leaves no counter. */
u32 read_counter(struct counter *counter);
const char *counter_name(const struct counter *counter);

/* The commands. Each ends when standard input does. */
int spin(const struct counter_places *places, char **arguments);
int count(const struct counter_places *places, char **arguments);
int tell_time(void);
int trace_calls(const struct counter_places *places, char **arguments);
