#!/usr/bin/env bash
# `ray up` runs this on every node: install.sh PYTHON STORAGE [NAME=VALUE ...]
# It installs cohlab, and leaves the node's settings in ~/.cohlab-env for every later shell.
set -euo pipefail
python=$1 storage=$2
shift 2
checkout=$(realpath "$(dirname "$0")/..")

[ -d ~/cohlab-venv ] || "$python" -m venv ~/cohlab-venv
# A worker may start days after the head, so it installs the head's package versions and not the newest.
versions=$checkout/constraints.txt
if [ -n "${RAY_HEAD_IP:-}" ]; then versions=~/cohlab-versions.txt; fi
~/cohlab-venv/bin/pip install --quiet --disable-pip-version-check --constraint "$versions" "$checkout[cluster]"
env "$@" ~/cohlab-venv/bin/python "$checkout/cluster/exposure.py"
mkdir -p ~/data  # rsync makes only the last folder of a path
libraries=$(~/cohlab-venv/bin/python -m cohlab.platform.cluster.libraries)

{
    echo 'export PATH=~/cohlab-venv/bin:$PATH COHLAB_DATA=${COHLAB_DATA:-~/data}'
    # torch's own CUDA libraries go first, or the machine's cuDNN may be loaded in their place.
    [ -z "$libraries" ] || printf 'export LD_LIBRARY_PATH=%q${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\n' "$libraries"
    printf 'export %q\n' RAY_ADDRESS=auto RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true \
        MLFLOW_TRACKING_URI=http://127.0.0.1:5000 "COHLAB_STORAGE=$storage"
    echo 'export RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1'  # hides the GPUs from a worker that has been given none
    # Ray retries the task of a vanished node only once a ping to it fails, and by default pings every five minutes.
    # All nodes need the same value: a server drops a client that pings more often than it would itself.
    printf 'export %q\n' RAY_grpc_client_keepalive_time_ms=20000 "$@"
} >~/.cohlab-env
grep -qs cohlab-env ~/.bashrc || echo '. ~/.cohlab-env' >>~/.bashrc
