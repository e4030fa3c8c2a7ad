"""Parses, prints and shows progress. It decides nothing."""
