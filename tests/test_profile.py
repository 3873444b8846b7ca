import numpy as np
import pytest

import gpunum as gn

STAGES = ["compile", "allocate", "upload", "kernel", "download"]


def test_each_call_is_recorded(device):
    x = np.ones(3_000_000, np.float32)
    with gn.profile() as report:
        resident = gn.to_device(x, device=device)
        gn.min(resident)
        gn.polyval(x[:2], x, device=device)
        gn.to_host(resident)
    gn.min(resident)
    assert [call.name for call in report.calls] == ["to_device", "min", "polyval", "to_host"]
    assert [call.bytes for call in report.calls] == [
        x.nbytes,
        x.nbytes + 4,
        2 * x.nbytes + 8,
        x.nbytes,
    ]
    for call in report.calls:
        assert call.device == resident.device
        assert list(call.stages) == STAGES
        assert 0 < max(call.stages.values()) <= call.seconds
    heading, _, *rows = str(report).splitlines()
    assert heading.split() == ["call", "device", "time", "GB/s", *STAGES]
    assert len(rows) == 4


@pytest.mark.gpu
def test_gpu_stages_are_those_that_ran():
    x = np.ones(3_000_000, np.float32)
    for _ in range(2):
        with gn.profile() as report:
            resident = gn.to_device(x, device="cuda")
            gn.min(resident)
            gn.polyval([1, 2], x, device="cuda")
            gn.to_host(resident)
    ran = [[s for s in STAGES if call.stages[s] > 0 and s != "allocate"] for call in report.calls]
    assert ran == [["upload"], ["kernel"], ["upload", "kernel", "download"], ["download"]]


def test_profiles_nest_and_skip_failures():
    with gn.profile() as outer:
        gn.sum([1])
        with gn.profile() as inner:
            gn.max([1])
            with pytest.raises(ValueError, match="empty"):
                gn.max([])
    assert [call.name for call in outer.calls] == ["sum", "max"]
    assert [call.name for call in inner.calls] == ["max"]
