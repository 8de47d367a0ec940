#!/bin/sh
# SPDX-License-Identifier: MIT
# usage: slurm_cluster.sh FOLDER NODES [SETTING]...
# Starts Slurm with the nodes n1, n2 and so on. Run it only in a VM or a private network namespace.
set -eu
PATH=$PATH:/usr/sbin:/sbin
folder=$1 nodes=$2
shift 2
ip link set lo up
# Name look-ups want an address other than 127.0.0.1.
ip address replace 127.0.0.2/8 dev lo
cd "$folder"
mkdir -p state
head -c 128 /dev/urandom > munge.key
chmod 600 munge.key
munged --force --key-file="$folder/munge.key" --socket="$folder/munge" --pid-file="$folder/munge.pid" \
	--log-file="$folder/munge.log" --seed-file="$folder/munge.seed" > /dev/null 2>&1
export SLURM_CONF="$folder/slurm.conf"
{
	cat <<- END
		ClusterName=test
		SlurmctldHost=$(uname -n | cut -d . -f 1)(127.0.0.1)
		SlurmUser=root
		AuthInfo=socket=$folder/munge
		StateSaveLocation=$folder/state
		SlurmctldPidFile=$folder/controller.pid
		SlurmctldLogFile=$folder/controller.log
		SlurmdSpoolDir=$folder/%n
		SlurmdPidFile=$folder/%n.pid
		SlurmdLogFile=$folder/%n.log
		SlurmdParameters=config_overrides
		MpiDefault=none
		MailProg=/bin/true
		ReturnToService=2
		PartitionName=all Nodes=ALL Default=YES
	END
	printf '%s\n' "${@:-ProctrackType=proctrack/linuxproc}"
	for node in $(seq "$nodes"); do
		echo "NodeName=n$node NodeHostname=n$node NodeAddr=127.0.0.1 Port=$((7000 + node)) CPUs=1"
	done
} > slurm.conf
slurmctld < /dev/null > /dev/null
for node in $(seq "$nodes"); do slurmd -N "n$node" < /dev/null > /dev/null; done
for _ in $(seq 300); do
	[ "$(sinfo --noheader --states=idle --format=%D 2> /dev/null)" != "$nodes" ] || exit 0
	sleep 0.2
done
tail ./*.log >&2
exit 1
