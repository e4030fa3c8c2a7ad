"""Stop a job that hangs, or that outlasts `time=`.

- watching.py: the entry points, which run a piece of a job's work under a watchdog.
- watchdog.py: the thread that decides to stop a job, and stops it.
- clock.py: how long the job has made no progress.
- limits.py: how long that may last.
- notes.py: the stored reason why a job was stopped, which keeps it from hanging a second time.
- freeze_alarm.py: ends a worker whose compiled code keeps the watchdog itself from running.
"""
