"""The command line: it parses keys, prints results and shows progress, and decides nothing."""
