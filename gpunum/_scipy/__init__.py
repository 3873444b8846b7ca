"""Rules for SciPy's functions. The rest of its Python is converted, and so comes down to these.
This is imported once converted code calls SciPy, and importing a module registers its rules."""

from gpunum._scipy import densities, distances, filters, libraries, sampling, sparse  # noqa: F401

libraries.register()
