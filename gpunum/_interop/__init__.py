"""Steps that gpunum does not fuse: it hands them to CuPy or NumPy, and says so."""
