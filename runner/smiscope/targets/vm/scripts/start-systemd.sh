#!/bin/sh
# SPDX-License-Identifier: MIT
# Under init=systemd, this is the end of start.sh. It hands process 1 to systemd, and a unit says
# when the guest is ready.
units=/etc/systemd/system
cat > $units/smiscope-ready.service << 'END'
[Unit]
Description=Tell smiscope that the emulated machine has booted
After=multi-user.target

[Service]
Type=oneshot
ExecStart=/bin/sh -c 'echo smiscope: ready > /dev/console'
END
ln -sf ../smiscope-ready.service $units/multi-user.target.wants/
# These would start Debian's servers and timers, or wait for udev, which the disk lacks.
for unit in ssh.service nginx.service netperf.service fio.service e2scrub_reap.service \
	timers.target getty.target systemd-firstboot.service; do
	ln -sf /dev/null $units/$unit
done
exec /usr/lib/systemd/systemd --unit=multi-user.target
