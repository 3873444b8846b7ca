"""Prints the compiler flags that find Python's, NumPy's and CUDA's headers, for clang-tidy."""

import sysconfig

import numpy as np
from cuda.pathfinder import find_nvidia_header_directory

FOLDERS = [sysconfig.get_path("include"), np.get_include(), find_nvidia_header_directory("cudart")]
print(*(f'-isystem "{folder}"' for folder in FOLDERS))
