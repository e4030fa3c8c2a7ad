#!/usr/bin/env bash
# apt.sh PACKAGE ...: install the packages. On its first boot a machine upgrades itself, so wait up to ten minutes for apt.
# apt's own DPkg::Lock::Timeout covers neither the lock of its lists nor that of its downloads.
set -uo pipefail
export LC_ALL=C DEBIAN_FRONTEND=noninteractive

apt_when_free() {
    until output=$(apt-get -qq -y -o Acquire::Retries=3 "$@" 2>&1); do
        if [[ $output != *"Could not get lock"* ]] || ((SECONDS > 600)); then
            echo "$output" >&2
            exit 1
        fi
        echo "Waiting for another apt" >&2
        sleep 3
    done
}
apt_when_free update
apt_when_free install "$@"
