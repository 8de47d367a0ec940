# SPDX-License-Identifier: MIT
"""Removes the probes of a tracer that was killed, as Slurm kills one when its srun dies."""

from smiscope_core.model.cpus import TAKEN_CPUS


def remove_probes_script(name: str) -> str:
    """Returns an undo step for the tracefs instance, the kprobes and the module of that name.

    Removing them waits for a kernel thread on each CPU. So while a real-time task holds one they
    are only switched off, and the next tracer of that name removes them.
    """
    return f"""{TAKEN_CPUS}tracefs=/sys/kernel/tracing
instance=$tracefs/instances/{name}
is_left() {{ [ -d $instance ] || [ -d $tracefs/events/{name} ] || [ -d /sys/module/{name} ]; }}
is_left || exit 0
[ ! -d $instance ] || echo 0 > $instance/tracing_on
[ -z "$(taken_cpus)" ] || exit 0
# They are busy until a tracer that is just ending has gone.
for _ in 1 2 3 4 5 6; do
    [ ! -d $instance ] || rmdir $instance
    for event in "$tracefs/events/{name}"/*/; do
        [ ! -d "$event" ] || echo "-:{name}/$(basename "$event")" >> $tracefs/kprobe_events
    done
    [ ! -d /sys/module/{name} ] || rmmod {name}
    is_left || break
    sleep 0.5
done"""
