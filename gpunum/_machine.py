"""How many cores this process may use."""

import math
import os
from pathlib import Path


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
