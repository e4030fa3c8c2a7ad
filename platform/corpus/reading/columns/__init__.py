"""Turn a row with named columns into a record, in any format that has columns. Start at fields.py."""
