"""Compiles private copies of functions, in which each step goes by way of csrc/convert/."""
