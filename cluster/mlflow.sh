#!/usr/bin/env bash
# mlflow.sh FOLDER: start MLflow on 127.0.0.1:5000, with its runs and artifacts in FOLDER, unless it is running.
# The folder can be copied to another machine and served there.
set -euo pipefail
mkdir -p "$1"
cd "$1"

is_listening() { (exec 3<>/dev/tcp/127.0.0.1/5000) 2>/dev/null; }
is_listening && exit

MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    nohup setsid python -m mlflow server --host 127.0.0.1 --port 5000 --workers 1 --uvicorn-opts --no-access-log \
    --backend-store-uri sqlite:///mlflow.db --artifacts-destination "$PWD/artifacts" </dev/null >server.log 2>&1 &
echo $! >server.pid
until is_listening; do
    kill -0 $! 2>/dev/null || { cat server.log >&2; exit 1; }
    sleep 1
done
