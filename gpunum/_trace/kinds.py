"""Short names for three of C's enumerations. csrc/session/ says what each means."""

from gpunum._core import C

# What a trace is for.
EAGER, FORMULA, STEP = C.GNTR_EAGER, C.GNTR_FORMULA, C.GNTR_STEP
CALL, EXPLAIN = C.GNTR_CALL, C.GNTR_EXPLAIN
# Where an array comes from.
ARGUMENT, SHARED, OWNED = C.GNTR_ARGUMENT, C.GNTR_SHARED, C.GNTR_OWNED
# How its memory is used once it is materialised.
READ, LEND, EXPOSE, DELIVER = C.GNTR_READ, C.GNTR_LEND, C.GNTR_EXPOSE, C.GNTR_DELIVER
