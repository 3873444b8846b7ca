"""A first call on a GPU puts segments off, so that their kernels are compiled together."""

import pytest

# Each needs a new process, in which no kernel is loaded yet.
PRELUDE = """
    import stand_in
    from oracle import check_program, close
    from places import Place
    gn.set_options(cpu_threads=8)
    gn._core.set_compiling_cost(1 << 40)  # or the host would get such small rounds
    launches = []

    def smooth(u, rounds):
        for _ in range(rounds):
            u[1:-1] += 0.1 * (u[2:] + u[:-2])
            u[0] = u[1]
        launches.append(stand_in.driver.launches)

    def check(function):
        make = lambda: (np.linspace(0, 1, 64),)
        check_program(Place("cuda", False), function, make, close, calls=2)
        # It ran in NumPy, fused, in NumPy and fused, and only the last has launched as it went.
        _, first, before, second = launches[:: len(launches) // 4]
        assert first == 0 < before < second, launches
"""
PROGRAMS = {
    "results and arguments": """
    def program(u):
        smooth(u, 200)
        return u.sum()
    """,
    "numbers in between": """
    def program(u):
        smooth(u, 200)
        seen = float(u[3]), np.asarray(memoryview(u)).copy()
        smooth(u, 200)
        return seen
    """,
    "a write by other code": """
    def program(u):
        v = u * 2
        for _ in range(200):
            v[1:] += 0.01 * u[:-1]
        smooth(v, 1)
        np.random.default_rng(0).shuffle(u)
        return v + u
    """,
    "an exception": """
    def program(u):
        smooth(u, 200)
        raise ZeroDivisionError("after the writes")
    """,
    "transforms": """
    def program(u):
        z = u + 0j
        for _ in range(20):
            z = np.fft.ifft(np.fft.fft(z * 1j) * u)
            z[0] = 1
        smooth(u, 1)
        return z
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_in_numpy(emulate, name):
    emulate(PRELUDE + PROGRAMS[name] + "\n    check(program)")
