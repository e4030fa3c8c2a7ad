"""Find, download and unpack the files of an input, and open them as bytes or as lines of text."""
