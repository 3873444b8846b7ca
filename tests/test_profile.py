import re
import time
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.stats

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


def test_the_table_has_each_stage_with_its_rate_and_share(device):
    x = np.ones(3_000_000, np.float32)
    with gn.profile() as report:
        for _ in range(2):
            gn.polyval(x[:2], x, device=device)
    heading, _, total, *stages = (re.split(r"\s{2,}", line) for line in str(report).splitlines())
    assert heading == ["call", "device", "time", "GB/s", "of limit", "why there"]
    assert total[:2] == ["polyval (2 calls)", report.calls[0].device]
    assert total[-1] == "it was asked for"
    by_stage = {row[1]: row[2:] for row in stages}
    for stage in ["kernel"] if device == "cpu" else ["upload", "kernel", "download"]:
        _, rate, share = by_stage[stage]
        seconds = sum(call.stages[stage] for call in report.calls)
        moved = 2 * x.nbytes * (2 if stage == "kernel" else 1)
        assert float(rate) == pytest.approx(moved / seconds / 1e9, rel=0.01, abs=0.1)
        assert re.fullmatch(r"\d+%", share)


def test_auto_says_why():
    with gn.profile() as report:
        gn.sum([1])
    assert "too little" in report.calls[0].reason


def test_a_name_stays_text_in_html():
    def formula(x):
        return x + 1

    formula.__name__ = "<script>&"
    with gn.profile() as report:
        gn.fuse(formula)(np.ones(3))
    table = ElementTree.fromstring(report._repr_html_())
    assert table.find("tbody/tr/td").text == "<script>&"


def test_benchmark_keeps_the_first_call_apart():
    seen = []

    def slow_at_first(x, *, fn):
        time.sleep(0 if seen else 0.2)
        seen.append(fn)
        return gn.sum(x)

    timing = gn.benchmark(slow_at_first, np.ones(10), fn="a keyword of its own")
    assert set(seen) == {"a keyword of its own"}
    assert len(seen) > len(timing.times) + 2  # the first, the warm-up and the profiled one
    assert timing.first >= 0.2
    assert (timing.minimum, timing.median) == (min(timing.times), np.median(timing.times))
    assert timing.spread == pytest.approx(scipy.stats.iqr(timing.times))
    assert [call.name for call in timing.profile.calls] == ["sum"]
    for text in (str(timing), timing._repr_html_()):
        assert all(word in text for word in ("first call", "median", "spread", "kernel", "cpu"))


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
