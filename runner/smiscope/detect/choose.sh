#!/bin/sh
# SPDX-License-Identifier: MIT
#
# usage: choose_options spin|sample ONLINE ISOLATED TAKEN ASKED DURATION_S
# Chooses the agent's CPUs. TAKEN lists those that a real-time task never leaves, and ASKED is a
# list, `all` or empty. It prints `cpus: LIST` and `interval: TIME`, and `left_out: LIST` if the
# spinner cannot run on a CPU that was asked for. Or it prints `error: TEXT` and fails, with status 3
# if no CPU is free.
choose_options() {
	allowed=$(sed -n 's/^Cpus_allowed_list:[[:space:]]*//p' /proc/self/status) \
	tickless=$(grep -s '^[0-9]' /sys/devices/system/cpu/nohz_full) \
	mode=$1 online=$2 isolated=$3 taken=$4 asked=$5 seconds=$6 awk '
	function read_list(name, set,    parts, ends, n, last, cpu) {
		for (n = split(ENVIRON[name], parts, ","); n; n--) {
			last = split(parts[n], ends, "-")
			for (cpu = ends[1] + 0; cpu <= ends[last] + 0 && cpu < 8192; cpu++)
				set[cpu]
		}
	}
	function size(set,    cpu, n) { for (cpu in set) n++; return n + 0 }
	# Copies the CPUs of `from` for which membership of `other` is `wanted`, and counts them.
	function filter(from, other, wanted, into,    cpu) {
		for (cpu in from)
			if ((cpu in other) == wanted)
				into[cpu]
		return size(into)
	}
	function prefer(set, other, wanted,    kept, cpu) {
		if (filter(set, other, wanted, kept))
			for (cpu = 0; cpu < 8192; cpu++)
				if (!(cpu in kept))
					delete set[cpu]
	}
	function as_list(set,    cpu, text) {
		for (cpu = 0; cpu < 8192; cpu++)
			if (!(cpu in set))
				continue
			else if (!((cpu - 1) in set))
				text = text "," cpu
			else if (!((cpu + 1) in set))
				text = text "-" cpu
		return substr(text, 2)
	}
	function fail(text, status) { print "error: " text; exit status }
	BEGIN {
		read_list("online", online); read_list("isolated", isolated); read_list("taken", taken)
		read_list("allowed", allowed); read_list("tickless", tickless)
		spins = ENVIRON["mode"] == "spin"
		if (!filter(online, taken, 0, free) && spins)
			fail("Real-time tasks hold every CPU, so the spinner would never run.", 3)
		read_list(ENVIRON["asked"] == "all" || !spins && ENVIRON["asked"] == "" ? "online" : "asked", asked)
		if (filter(asked, online, 0, offline))
			fail("--cpus " ENVIRON["asked"] " names a CPU that is not online; choose from " as_list(online) ".", 1)
		filter(asked, taken, 0, usable)
		if (!spins) {
			if (!filter(usable, isolated, 0, chosen))
				fail("The sampler does not run on CPU " as_list(asked) ", which is isolated or which a real-time task never leaves. SMIs stop every CPU, so name another in --cpus.", 1)
			print "cpus: " as_list(chosen) "\ninterval: " (ENVIRON["seconds"] + 0 > 3600 ? 10 : 3) "s"
			exit
		}
		# On one CPU, the time of the reader is taken from the spinner, so it wakes less often.
		print "interval: " (size(free) == 1 ? 3 : 1) "s"
		if (filter(asked, taken, 1, left_out))
			print "left_out: " as_list(left_out)
		prefer(free, allowed, 1)
		for (cpu in tickless)
			isolated[cpu]
		prefer(free, isolated, 0)
		for (last = 8191; !(last in free); last--)
			;
		print "cpus: " (size(usable) ? as_list(usable) : last)
	}'
}
