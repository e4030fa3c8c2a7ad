"""The readers, one file for each format. A reader takes a `Part`, and yields a `Record`, `Skipped` or `Fault` for each.

exports/ has those of bibliographic databases and reference managers. To add a format:

1. Name it in `Format` (../parts.py).
2. Write its reader here. If its rows have named columns, pass each row to `make_record`.
3. List the reader in `READERS` (registry.py).
4. Say how its files are recognized, in ../detection/signatures.py.
"""
