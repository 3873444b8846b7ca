"""Two of C's enumerations."""

# Where an array comes from, as in csrc/trace/value.h.
ARGUMENT, REACHED, SHARED, OWNED = range(4)
# How its real memory is used, as in csrc/trace/real.h.
READ, LEND, EXPOSE, DELIVER = range(4)
