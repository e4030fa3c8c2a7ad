"""The stages of `prepare`, most of them on Ray Data."""
