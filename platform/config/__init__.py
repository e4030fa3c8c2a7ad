"""The keys of every command, their checks, and requests. Importing this is cheap, so that `--help` is quick."""
