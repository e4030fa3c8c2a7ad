"""Stop a job that hangs, or that outlasts `time=`.

`watching` starts a `watchdog` in the job's own process. That reads the `clock` of how long the job has stood still,
asks `limits` how long it may, and leaves one of the `notes`, so that the job does not hang a second time.
"""
