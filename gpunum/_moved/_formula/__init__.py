"""Named by pickles of format 1."""
