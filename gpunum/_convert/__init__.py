"""Makes the arrays that a function can reach by name traced values, for the length of a call."""
