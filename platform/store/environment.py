"""Variables that Ray, MLflow and torch read when they are imported.

Every package that imports one of them imports the store first, and so this.
"""

import os

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
if not os.environ.get("RAY_ADDRESS"):
    # Despite its name, this makes Ray bind to 127.0.0.1 on Linux too, without looking for a route out.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
# By default torch's threads spin so long for each other that training crawls on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
# By default a task that Ray ends for lack of memory is tried again for ever, whatever its own limit of retries.
os.environ.setdefault("RAY_task_oom_retries", "5")
