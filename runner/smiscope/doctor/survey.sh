#!/bin/sh
# SPDX-License-Identifier: MIT
# Prints what `smiscope doctor` needs to know, as `key: value` lines. It only reads.
# What cannot be read, for want of root perhaps, is left empty.
exec 2> /dev/null
tables=/sys/firmware/acpi/tables bridge=/sys/bus/pci/devices/0000:00:1f.0

echo "user: $(id -u)"
# With -k, a cached password does not count, as it would expire.
sudo -n -k true && echo "sudo: yes"
echo "modules_disabled: $(cat /proc/sys/kernel/modules_disabled)"
echo "sig_enforce: $(cat /sys/module/module/parameters/sig_enforce)"
echo "bridge: $(cat $bridge/vendor) $(cat $bridge/device)"
if [ -r $tables/FACP ]; then
	echo "smi_port: $(od -An -tu4 -j48 -N4 $tables/FACP)"
	# The handler's table has its length at 4 and its version at 54, as SmiDelay.h lays it out.
	table=$(grep -lsa SMIDELAY $tables/UEFI* | head -n 1)
	[ -z "$table" ] ||
		echo "handler: $(od -An -tu4 -j4 -N4 "$table") $(od -An -tu2 -j54 -N2 "$table")"
	grep -qsa EPA-RIMM $tables/UEFI* && echo "inspector: yes"
elif [ ! -e $tables/FACP ]; then
	echo "smi_port: 0"
fi
[ -e /sys/bus/event_source/devices/msr/events/smi ] && echo "perf_event: yes"
echo "msr_count: $(dd if=/dev/cpu/0/msr bs=8 count=1 skip=52 iflag=skip_bytes | od -An -tu8)"
grep -q '^now at' /proc/timer_list && echo "timer_list: yes"
grep -qw tracefs /proc/filesystems && echo "tracefs: yes"
grep -qw register_kprobe /proc/kallsyms && echo "kprobes: yes"
grep -m 1 -qw aperfmperf /proc/cpuinfo && echo "aperfmperf: yes"
echo "family: $(sed -n '/^cpu family/{s/.*: //p;q;}' /proc/cpuinfo)"
echo "stap: $(stap -V 2>&1 | sed -n 's/^[Tt]ested kernel versions:.* //p')"
