"""A paper's table beside ours. What each paper published, and how its rows are run, is in `papers/`."""
