#!/bin/sh
# SPDX-License-Identifier: MIT
# fetch-kernel.sh SUITE FLAVOUR: downloads a Debian kernel, its headers and whatever they need
# beyond the tree (such as an older gcc) into /tmp/debs. Runs in the tree.
set -eu
suite=$1 flavour=$2

mkdir -p /tmp/apt/lists/partial /tmp/debs/partial
# Other suites come from the mirrors that the tree was made from.
case $suite in
trixie) cat /etc/apt/sources.list ;;
*-backports) sed "p; s/ trixie / $suite /" /etc/apt/sources.list ;;
*) sed "p; s/ trixie/ $suite/" /etc/apt/sources.list ;;
esac | sort -u > /tmp/apt/sources.list

apt() {
	apt-get -q -y -o Debug::NoLocking=1 \
		-o Dir::Etc::SourceList=/tmp/apt/sources.list -o Dir::State::Lists=/tmp/apt/lists \
		-o Dir::Cache=/tmp/apt -o Dir::Cache::Archives=/tmp/debs "$@"
}
apt update
apt install --download-only --no-install-recommends \
	"linux-image-$flavour/$suite" "linux-headers-$flavour/$suite"
