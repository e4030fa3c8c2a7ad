"""Tell which files hold data, and the format, layout and split of each. Start at survey.py."""
