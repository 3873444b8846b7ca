"""Records operations. csrc/record/ holds the record, and this is Python's way to it."""
