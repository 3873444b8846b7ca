"""A rule for each NumPy function that is fused. It is written in simpler ones, and serves traced
values and DeviceArrays alike. Importing a module registers its rules."""

import gpunum._numpy.assignments
import gpunum._numpy.calculus
import gpunum._numpy.choices
import gpunum._numpy.creation
import gpunum._numpy.elementwise
import gpunum._numpy.inspection
import gpunum._numpy.polynomials
import gpunum._numpy.rearranging
import gpunum._numpy.statistics
import gpunum._numpy.ufunc_methods  # noqa: F401
