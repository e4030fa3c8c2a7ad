#!/usr/bin/env bash
# apt.sh PACKAGE ...: install them, waiting up to ten minutes for the upgrade that a first boot runs.
# apt's own DPkg::Lock::Timeout covers neither the lock of its lists nor that of its downloads.
set -uo pipefail
export LC_ALL=C DEBIAN_FRONTEND=noninteractive

patiently() {
    until said=$(apt-get -qq -y -o Acquire::Retries=3 "$@" 2>&1); do
        if [[ $said != *"Could not get lock"* ]] || ((SECONDS > 600)); then
            echo "$said" >&2
            exit 1
        fi
        echo "Waiting for another apt" >&2
        sleep 3
    done
}
patiently update
patiently install "$@"
