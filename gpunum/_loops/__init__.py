"""Translates a loop of Python into one C function."""
