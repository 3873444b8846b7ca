"""What this process has to work with: its cores, the link to a GPU, and CuPy."""

import importlib.util
import math
import os
from functools import cache
from pathlib import Path

LINK_RATE = 36e9  # bytes a second, between the host and a GPU


@cache
def has_cupy() -> bool:
    return importlib.util.find_spec("cupy") is not None


def usable_cores() -> int:
    """The lesser of the affinity mask and the cgroup's CPU quota."""
    return math.ceil(min(len(os.sched_getaffinity(0)), cpu_quota(Path("/"))))


def cpu_quota(root: Path) -> float:
    """The tightest quota, in cores, on this process's cgroups and their ancestors."""
    quota = math.inf
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == "":
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            fields = " ".join(_read(root / mount / folder / name) for name in files).split()
            if len(fields) == 2 and fields[0].isdigit():  # "max" and -1 mean no quota
                quota = min(quota, int(fields[0]) / int(fields[1]))
    return quota


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def blas_seconds(multiply_adds: float) -> float:
    """It has a thread for each core, whatever gpunum's options say."""
    return 8e-11 * multiply_adds / len(os.sched_getaffinity(0))
