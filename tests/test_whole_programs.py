"""Whole programs run unchanged. The oracle is the same program in NumPy."""

import numpy as np
import pytest
from formulas import facts, passes, stored
from oracle import check_program
from programs import PROGRAMS
from styles import STYLES

ALL_FUSED = ["heat", "cavity", "antenna", "poisson", "orbits", "mandelbrot", "kmeans"]
BRANCHING = {"poisson", "a_line_search", "random_walks", "tiny_vectors", "single_elements"}
SMALL = {name: (f, lambda make=make: make(False)) for name, (f, make) in PROGRAMS.items()} | STYLES


@pytest.mark.parametrize("name", SMALL)
def test_as_in_numpy(place, name):
    check_program(place, *SMALL[name], strict=name in ALL_FUSED)


@pytest.mark.parametrize("name", sorted(SMALL.keys() - BRANCHING - {"fields_in_a_dict"}))
def test_traced_once(device, name):
    place = type("Host", (), {"device": device, "put": staticmethod(lambda x: x)})
    check_program(place, *SMALL[name], calls=2, retrace=False)


@pytest.mark.parametrize(
    "name",
    [
        *("a_solver_object", "a_generator", "nested_helpers", "a_sweep_along_the_last_axis"),
        *("shortest_paths", "fields_in_a_dict", "a_line_search", "grids", "tables_in_globals"),
    ],
)
def test_array_code_is_all_fused(name):
    function, make = STYLES[name]
    assert all(library != "NumPy" for library, *_ in facts(function, *make()).handovers)


def test_many_bodies_store_no_pairs():
    orbits, _ = PROGRAMS["orbits"]
    position = np.ones((100_000, 3))
    arguments = position, position * 0, np.ones(100_000), 0.01, 200
    assert passes(orbits, *arguments)[1] < 1e8
    assert max(node.size for node in stored(orbits, *arguments)) == position.size
