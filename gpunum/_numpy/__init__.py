"""NumPy's functions, each written in simpler ones, for traced values and DeviceArrays."""
