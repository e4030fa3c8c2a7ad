"""All that cohlab knows of the formats in which its releases stored things.

`home_formats.py` lists the steps that upgrade a home on disk. Each runs once, when the home is opened.
Corpora, models, studies and runs may lie outside the home or be read-only, so they are upgraded in memory as they are
opened, each kind by its own file here. Other code sees today's keys, with None for what a release did not record.

The releases are c8a16fc, "the first", and a8044ac, "the second".
"""
