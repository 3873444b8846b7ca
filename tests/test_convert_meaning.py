"""Ordinary code means what it means in NumPy, however it gets hold of its arrays."""

import collections
import functools
import importlib.util
import io
import json
import logging
import mmap
import sys
import textwrap
import threading
import traceback
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
import scipy.sparse.linalg
from formulas import facts
from hidden_aliases import defined, on_a_thread
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_same, check_program, nearly
from places import assert_identical, run_python

import gpunum as gn

pytestmark = pytest.mark.filterwarnings("ignore::gpunum.PerformanceWarning")

LARGE = 4096  # enough to be recorded under "auto", and to count under strict=True
TABLE = np.arange(float(LARGE))
COUNT = 0


@pytest.fixture(params=["auto", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def anywhere(request):
    """Under "auto" the steps on small arrays are NumPy's. On a named device all are recorded."""
    with gn.options(device=request.param):
        yield request.param


@pytest.fixture
def fuse(anywhere):
    return gn.fuse


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.fixture
def script(tmp_path, anywhere):
    """Runs a file that can import its neighbours, and returns the last line that it printed."""

    def run(text, **environment):
        start = f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\n"
        start += "import numpy as np\nimport gpunum as gn\n"
        (tmp_path / "main.py").write_text(start + textwrap.dedent(text))
        finished = run_python(str(tmp_path / "main.py"), GPUNUM_DEVICE=anywhere, **environment)
        return finished.stdout.splitlines()[-1]

    return run


@pytest.fixture
def module(tmp_path, monkeypatch):
    def imported(name, text):
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    return imported


def python_calls(function, *arguments):
    """The names of the Python functions that run in a call."""
    names, before = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        function(*arguments)
    finally:
        sys.setprofile(before)
    return names


def assert_all_fused(function, *arguments):
    found = facts(function, *arguments)
    assert found.passes > 0
    assert found.handovers == []


# Writes under another name


def test_a_write_shows_through_a_library_object(fuse):
    matrix = scipy.sparse.eye(4, format="csr")

    @fuse
    def f(data, x):
        data *= 3
        return matrix @ x

    assert_array_equal(f(matrix.data, np.ones(4)), 3)


@pytest.mark.parametrize(
    "container",
    [
        dict,
        collections.OrderedDict,
        collections.UserDict,
        functools.partial(collections.defaultdict, list),
        lambda **items: collections.ChainMap(items),
        lambda **items: types.MappingProxyType(items),
    ],
)
def test_a_write_shows_through_any_container(fuse, container):
    parameters = container(w=np.ones(4))

    @fuse
    def f(w):
        w *= 2
        return parameters["w"].sum()

    assert f(parameters["w"]) == 8


def test_a_write_under_another_name_is_kept(fuse):
    box = collections.deque([np.ones(100)])

    @fuse
    def f(x):
        x[:] = 0
        box[0][5] = 7

    f(box[0])
    assert_array_equal(box[0], 7 * (np.arange(100) == 5))


def test_a_positional_out_is_a_write(fuse):
    u = np.ones(4)

    @fuse
    def f(x):
        np.multiply(x, 2, x)
        return u.sum()

    assert f(u) == 8


def test_a_traced_out_of_a_plain_method(fuse):
    def f(x):
        out = np.empty_like(x)
        np.random.default_rng(0).random(x.size).cumsum(out=out)
        return out

    assert_allclose(fuse(f)(np.zeros(300_000)), f(np.zeros(300_000)))


def test_any_generator_shuffles_rows(fuse):
    def f(x, rng):
        rng.spawn(1)[0].shuffle(x)

    x, expected = np.arange(16.0).reshape(8, 2), np.arange(16.0).reshape(8, 2)
    fuse(f)(x, np.random.default_rng(0))
    f(expected, np.random.default_rng(0))
    assert_identical(x, expected)


def test_a_large_captured_buffer_can_be_refilled(fuse):
    buffer, file = np.zeros(200_000), io.BytesIO(np.repeat([1.0, 2.0], 200_000).tobytes())
    f = fuse(lambda w: [(buffer * w).sum() for _ in range(2) if file.readinto(buffer)])
    assert f(np.ones(200_000)) == [200_000, 400_000]


# Objects stay themselves


def test_a_container_argument_is_the_callers_own(fuse):
    class Net:
        def __init__(self):
            self.weights = [np.ones(3), np.ones(2)]

        def loss(self):
            return sum(w.sum() for w in self.weights)

        @fuse
        def train(self, weights):
            for w in weights:
                w *= 0.5
            return self.loss(), weights is self.weights

    net = Net()
    assert net.train(net.weights) == (2.5, True)


def test_a_list_stays_a_list(fuse):
    assert fuse(lambda shape: np.zeros(shape + [3]))([2, 2]).shape == (2, 2, 3)  # noqa: RUF005
    assert fuse(lambda numbers: 2 * numbers)([1.0, 2.0]) == [1, 2, 1, 2]


def test_items_of_a_list_stay_python_numbers(fuse):
    assert fuse(lambda x, p: x * p[0])(np.ones(3, np.float32), [0.5]).dtype == np.float32


def test_a_list_can_be_used_as_a_list(fuse):
    def note(log, value):
        log.append(float(value))

    f, log = fuse(lambda x, log: note(log, x.sum())), []
    f(np.ones(2), log)
    f(np.ones(2), log)
    assert log == [2, 2]


def test_a_list_has_its_methods_in_a_comprehension(fuse):
    assert fuse(lambda order: [order.index(k) for k in (1, 2)])([2, 0, 1]) == [2, 0]


def test_labelled_arguments_run_once(fuse, pd):
    class Fit:
        rate = 1.0

        @fuse
        def step(self, s):
            self.rate *= 0.5
            return (s * self.rate).sum()

    fit = Fit()
    assert (fit.step(pd.Series([1.0, 3.0])), fit.rate) == (2.0, 0.5)


def test_a_series_keeps_its_labels(fuse, pd):
    a, b = pd.Series([1.0, 2.0], ["p", "q"]), pd.Series([10.0, 20.0], ["q", "p"])
    pd.testing.assert_series_equal(fuse(lambda a, b, x: a + b * x)(a, b, np.ones(2)), a + b)


def test_a_dataframe_has_columns(fuse, pd):
    assert_array_equal(fuse(lambda d: d["a"] * 2)(pd.DataFrame({"a": [1.0, 2.0]})), [2, 4])


def test_a_dataframe_of_scalars_has_their_dtype(fuse, pd):
    frame = fuse(lambda x: pd.DataFrame([{"e": x.sum()}]))(np.ones(LARGE))
    pd.testing.assert_frame_equal(frame, pd.DataFrame({"e": [float(LARGE)]}))


def test_units_are_not_dropped(fuse):
    units = pytest.importorskip("astropy.units")
    add = fuse(lambda a, b: a + b)
    with pytest.raises(units.UnitConversionError):
        add(np.ones(2) * units.km, np.ones(2) * units.s)
    assert add(np.ones(2) * units.km, np.ones(2) * units.m).unit == units.km


def test_an_object_keeps_its_own_operators(fuse):
    class Turn:  # a rotation of the plane, as cosine and sine
        def __init__(self, c, s):
            self.c, self.s = c, s

        def __array__(self, dtype=None, copy=None):
            return np.array([self.c, self.s])

        def __mul__(self, o):
            return Turn(self.c * o.c - self.s * o.s, self.c * o.s + self.s * o.c)

    half = fuse(lambda a, b: a * b)(Turn(0.0, 1.0), Turn(0.0, 1.0))
    assert (type(half), half.c, half.s) == (Turn, -1, 0)


def test_scipys_operators_work(fuse):
    double = scipy.sparse.linalg.aslinearoperator(2 * np.eye(3))
    assert_array_equal(fuse(lambda a, x: a @ x)(double, np.ones(3)), 2)


def test_a_buffer_keeps_its_methods(fuse):
    with mmap.mmap(-1, 8) as file:
        fuse(lambda x, file: file.write(x.tobytes()))(np.ones(1), file)
        assert file[:] == np.ones(1).tobytes()


def test_a_dataset_is_read_and_written(fuse, tmp_path):
    h5py = pytest.importorskip("h5py")

    @fuse
    def f(x, dataset):
        before = x + 1
        dataset.read_direct(x)
        dataset[:2] = (x * 2 + before)[:2]

    with h5py.File(tmp_path / "data.h5", "w") as file:
        x, dataset = np.zeros(4), file.create_dataset("d", data=np.arange(4.0))
        f(x, dataset)
        assert (x.tolist(), dataset[:].tolist()) == ([0, 1, 2, 3], [1, 3, 2, 3])


def test_a_returned_argument_is_that_argument(fuse):
    u = np.zeros((4, 4))
    assert fuse(lambda a: a)(u) is u
    fuse(lambda a: a[1:-1, 1:-1])(u)[:] = 1
    assert u.sum() == 4


def test_errstate_raises(fuse):
    @fuse
    def f(x):
        try:
            with np.errstate(over="raise"):
                return np.exp(x)
        except FloatingPointError:
            return np.zeros_like(x)

    assert_array_equal(f(np.array([1000.0])), 0)
    assert_array_equal(f(np.full(LARGE, 1000.0)), 0)


def test_a_library_function_is_itself(fuse):
    f = fuse(lambda x, method: x * 2 if method is scipy.ndimage.sobel else x)
    assert_array_equal(f(np.ones(3), scipy.ndimage.sobel), 2)


def test_type_tests_take_numpys_branch(fuse):
    assert_array_equal(fuse(lambda x: x * 2 if type(x) is np.ndarray else x)(np.ones(3)), 2)


def test_ndarray_is_a_class(fuse):
    def f(x):
        def step(u: np.ndarray, weight: np.ndarray | None = None):
            return 2 * u

        return step(x)

    assert_array_equal(fuse(f)(np.ones(300_000)), 2)


# Other code gets real arrays and scalars


def test_a_callback_runs_once(fuse):
    calls = []
    f = fuse(lambda x: np.apply_along_axis(lambda row: calls.append(1) or row.sort() or 0, 1, x))
    x = np.array([[2.0, 1.0]] * 3)
    f(x)
    assert (len(calls), x.tolist()) == (3, [[1, 2]] * 3)


@pytest.mark.parametrize("n", [3, 300_000])
def test_the_standard_library_takes_scalars(fuse, n):
    text = fuse(lambda x: json.dumps({"top": x.max(), "total": x.sum()}))(np.ones(n))
    assert text == json.dumps({"top": 1.0, "total": float(n)})


def test_other_compilers_see_the_real_numpy(fuse):
    numba = pytest.importorskip("numba")

    @numba.njit
    def doubled(x):
        out = np.empty(x.size)
        out[:] = 2 * x
        return out

    assert_array_equal(fuse(lambda x: doubled(x + 1))(np.ones(3)), 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "call"),
    [
        ("joblib", "joblib.Parallel(2)(joblib.delayed(helper)(row) for row in x)"),
        ("dask", "dask.compute(*map(dask.delayed(helper), x), scheduler='processes')"),
    ],
    ids=["joblib", "dask"],
)
def test_a_helper_goes_to_other_processes(script, library, call):
    pytest.importorskip(library)
    printed = script(f"""
        import {library}

        def helper(row):
            return float(np.sum(row + np.ones(200)))

        @gn.fuse
        def f(x):
            x += 1
            return list({call})

        if __name__ == "__main__":
            print(f(np.zeros((2, 200))))
    """)
    assert printed == "[400.0, 400.0]"


# What is left behind, and what is left alone


def test_what_is_left_behind_is_ordinary(fuse):
    log = collections.defaultdict(list)
    fuse(lambda x: log["loss"].append(x.sum()))(np.ones(3))
    assert json.dumps(log) == '{"loss": [3.0]}'


def test_explain_changes_nothing(fuse):
    @functools.lru_cache
    def grid(n):
        return np.linspace(0, 1, n) ** 2

    f = fuse(lambda x: x * grid(len(x)))
    f.explain(np.ones(3))
    assert_array_equal(f(np.ones(3)), [0, 0.25, 1])


class Tripwire:
    def __init__(self, touched):
        self.touched = touched

    def __getattribute__(self, name):
        object.__getattribute__(self, "touched").append(name)
        return object.__getattribute__(self, name)


def test_a_long_history_is_not_searched(fuse):
    class Run:
        def __init__(self, history):
            self.history = history

        @fuse
        def step(self, x):
            self.history.append(x.sum())

    touched, x = [], np.ones(LARGE)
    short, long = Run([]), Run([[Tripwire(touched)] for _ in range(100_000)])
    short.step(x)
    assert len(python_calls(long.step, x)) <= 2 * len(python_calls(short.step, x)) + 100
    assert touched == []
    assert (type(long.history[-1]), long.history[-1]) == (np.float64, LARGE)


def test_a_library_that_is_named_but_not_used_is_left_alone(fuse, module):
    library = module(
        "elsewhere",
        """
        import threading
        import numpy as np
        from numpy import zeros

        lock, table = threading.RLock(), np.ones(200_000)

        def fill():
            with lock:
                table[:] = zeros(len(table)) + registry.size
        """,
    )
    touched, during = [], {}
    library.registry = Tripwire(touched)
    before, look = dict(vars(library)), functools.partial(during.update, vars(library))

    @fuse
    def f(x, is_wanted):
        x += 1
        if is_wanted:
            library.fill()
        on_a_thread(look)

    f(np.ones(LARGE), False)
    assert [name for name in before if during[name] is not before[name]] == []
    assert touched == []


WAVE = """
    import numpy as np
    import gpunum as gn

    class String:
        def __init__(self):
            self.u = np.ones(4096)

        def bend(self):
            self.u = self.u + np.roll(self.u, 1)

        @gn.fuse
        def step(self, x):
            self.bend()
            self.energy = (self.u * x).sum()
            self.v = x * 2
"""


def test_a_module_with_a_standard_name_is_left_with_arrays(script, tmp_path):
    (tmp_path / "wave.py").write_text(textwrap.dedent(WAVE))
    printed = script("""
        import wave

        string = wave.String()
        string.step(np.ones(4096))
        print(*(type(each).__name__ for each in vars(string).values()), string.energy)
    """)
    assert printed == "ndarray float64 ndarray 8192.0"


def test_a_module_with_a_standard_name_is_fused(anywhere, module):
    assert_all_fused(lambda string: string.bend(), module("wave", WAVE).String())


def test_new_code_in_a_function_is_run(fuse):
    """This is what %autoreload does to it."""

    def helper(x):
        return x + 1

    def outer(x):
        return helper(x) * 2

    f = fuse(outer)
    assert_array_equal(f(np.ones(LARGE)), 4)
    helper.__code__ = (lambda x: x + 2).__code__
    assert_array_equal(f(np.ones(LARGE)), 6)
    outer.__code__ = (lambda x: helper(x) * 3).__code__
    assert_array_equal(f(np.ones(LARGE)), 9)


@pytest.mark.slow
def test_autoreload(script, tmp_path):
    pytest.importorskip("IPython")
    printed = script(
        """
        import os
        from pathlib import Path
        from IPython.core.interactiveshell import InteractiveShell

        def save(factor):
            file = Path(__file__).with_name("model.py")
            file.write_text(
                "import gpunum as gn\\n"
                f"def plain(x):\\n    return x * {factor}\\n"
                f"@gn.fuse\\ndef decorated(x):\\n    return x * {factor}\\n"
            )
            os.utime(file, (file.stat().st_mtime + 10 * factor,) * 2)

        save(2)
        shell = InteractiveShell.instance()
        show = "seen += [int(f(np.ones(4096))[0]) for f in (fused, decorated, model.decorated)]"
        for cell in (
            "%load_ext autoreload",
            "%autoreload 2",
            "import numpy as np, gpunum as gn, model; from model import decorated",
            "seen, fused = [], gn.fuse(model.plain)",
            show,
        ):
            shell.run_cell(cell).raise_error()
        save(3)
        shell.run_cell(show).raise_error()
        print(shell.ev("seen"))
        """,
        IPYTHONDIR=str(tmp_path / "ipython"),
    )
    assert printed == "[2, 2, 2, 3, 3, 3]"


@pytest.mark.slow
def test_numpy_is_itself_wherever_ctrl_c_lands(script):
    printed = script("""
        from numpy import zeros

        @gn.fuse
        def f(x):
            x += np.ones(len(x)) + zeros(len(x))
            return x.sum()

        def interrupted(at):
            calls = 0

            def count(frame, event, _):
                nonlocal calls
                calls += event == "call"
                if calls == at:
                    raise KeyboardInterrupt

            try:
                sys.setprofile(count)
                f(np.zeros(4096))
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
            return calls

        interrupted(-1)
        calls, answers = interrupted(-1), set()
        for at in range(1, calls + 1, 1 + calls // 200):
            interrupted(at)
            real = sys.modules["numpy"]
            answers.add(np is real and zeros is real.zeros and float(f(np.zeros(4096))))
        print(answers)
    """)
    assert printed == "{4096.0}"


# Threads


def test_workers_fill_their_own_rows(fuse):
    @fuse
    def work(out, pause):
        out[0] = out[0] + 1
        pause()

    out = np.zeros((2, 100))
    worker = threading.Thread(target=out[1].fill, args=(5,))
    work(out, lambda: (worker.start(), worker.join()))
    assert out.sum(1).tolist() == [100, 500]


def test_other_threads_are_not_disturbed(fuse):
    state = types.SimpleNamespace(u=np.zeros(4), samples=np.zeros(4))

    @fuse
    def step(x):
        state.u += x
        on_a_thread(lambda: state.samples.fill(1))

    step(np.ones(4))
    assert (state.u.tolist(), state.samples.tolist()) == ([1] * 4, [1] * 4)


def test_a_thread_gets_real_arrays(fuse):
    @fuse
    def f(x, pool):
        x += 1
        y = x * 2
        pool.submit(np.add, x, y, x).result()
        return pool.submit(type, y).result(), pool.submit(lambda: (x + y).sum()).result()

    with ThreadPoolExecutor(1) as pool:
        assert f(np.zeros(LARGE), pool) == (np.ndarray, 5 * LARGE)


PARTS = {
    "rows": lambda k: k,
    "columns": lambda k: np.s_[:, k::4],
    "interleaved_rows": lambda k: np.s_[k::4],
    "indices": lambda k: [k, k + 4],
    "a_mask": lambda k: np.arange(8 * LARGE).reshape(8, LARGE) % 4 == k,
}


@pytest.mark.parametrize("part", PARTS)
def test_only_what_was_written_goes_back(anywhere, part):
    """Every worker has the whole array in use before any has written its own part back."""
    out, expected, barrier = np.zeros((8, LARGE)), np.zeros((8, LARGE)), threading.Barrier(3)

    @gn.fuse
    def work(out, own, amount):
        out[own] += amount
        float(out[own].sum())
        barrier.wait(60)
        for _ in range(3):
            out[own] += amount

    def worker(k):
        with gn.options(device=anywhere):
            work(out, PARTS[part](k), k + 1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(worker, range(3)))
    for k in range(3):
        expected[PARTS[part](k)] = 4 * (k + 1)
    assert_identical(out, expected)


# What is fused


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def random_start(n, steps):
    def bend(a):
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

    np.random.seed(1)
    c = 0.1 * np.random.randn(n, n)
    for _ in range(steps):
        c += 0.01 * bend(c * c * c - c - bend(c))
    return c


class Plate:
    def __init__(self, n):
        self.padded = uniform(n + 2, n + 2)
        self.inner = self.padded[1:-1, 1:-1]


def ghost_view(plate, steps):
    p = plate.padded
    for _ in range(steps):
        plate.inner += 0.2 * (
            p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * plate.inner
        )
    return p


class Backend:
    zeros, exp, split = staticmethod(np.zeros), staticmethod(np.exp), staticmethod(np.split)


def through_a_backend(backend, x, steps):
    state = backend.zeros((2 * len(x), x.shape[1]))
    for _ in range(steps):
        fast, slow = backend.split(state, 2)
        fast += 0.1 * (backend.exp(-x * slow) - fast)
        slow += 0.01 * (fast - slow)
    return state


HABITS = {
    "random_start": (random_start, lambda: (48, 100)),
    "ghost_view": (ghost_view, lambda: (Plate(48), 300)),
    "through_a_backend": (through_a_backend, lambda: (Backend(), uniform(48, 48), 200)),
}


@pytest.mark.parametrize("name", HABITS)
def test_habits_give_numpys_answers(place, name):
    check_program(place, *HABITS[name])


@pytest.mark.parametrize("name", HABITS)
def test_habits_give_numpys_answers_by_default(name):
    function, make = HABITS[name]
    given, plain = make(), make()
    assert_same((gn.fuse(function)(*given), given), (function(*plain), plain), nearly)


@pytest.mark.parametrize("name", ["ghost_view", "through_a_backend"])
def test_habits_are_all_fused(anywhere, name):
    function, make = HABITS[name]
    assert_all_fused(function, *make())
    nearly(gn.fuse(function, strict=True)(*make()), function(*make()), name)


def test_a_loop_from_a_random_start_is_fused(anywhere):
    found = facts(random_start, 48, 20)
    assert found.passes >= 20
    assert sum(times for *_, times in found.handovers) <= 2  # the seed and the draw


def view_first(plate, steps):
    for _ in range(steps):
        plate.inner += 1
        plate.padded *= 2


def whole_first(plate, steps):
    for _ in range(steps):
        plate.padded *= 2
        plate.inner += 1


@pytest.mark.parametrize("function", [view_first, whole_first])
def test_an_array_and_a_stored_view_see_each_other(fuse, function):
    plate, expected = Plate(64), Plate(64)
    padded, inner = plate.padded, plate.inner
    fuse(function)(plate, 12)
    function(expected, 12)
    assert (plate.padded is padded, plate.inner is inner) == (True, True)
    assert_identical(padded, expected.padded)


@pytest.mark.parametrize("function", [view_first, whole_first])
def test_an_array_and_a_stored_view_share_a_store(anywhere, function):
    """With a store each, every change of name would end a segment."""
    assert_all_fused(function, Plate(64), 12)
    assert sum(times for _, times in facts(function, Plate(64), 12).segments) < 12


def accumulate(x, totals):
    for _ in range(3):
        totals[0] += x * 2
    return totals[0]


def test_a_host_array_takes_a_traced_sum(place):
    totals = collections.deque([total := np.ones(LARGE)])
    result = gn.fuse(accumulate)(place.put(np.ones(LARGE)), totals, device=place.device)
    assert (result is total, totals[0] is total) == (True, True)
    assert_array_equal(total, 7)


def test_a_sum_into_a_host_array_is_fused(anywhere):
    assert_all_fused(accumulate, np.ones(LARGE), collections.deque([np.ones(LARGE)]))


def of_a_closure(table):
    return lambda: (np.exp(-table) * 2).sum()


def writing_a_closure(table):
    def f():
        table[1:] += np.sqrt(table[:-1])
        return table.sum()

    return f


CAPTURED = {
    "a_global": lambda: lambda: (np.exp(-TABLE) * 2).sum(),
    "a_closure": lambda: of_a_closure(TABLE.copy()),
    "a_written_closure": lambda: writing_a_closure(TABLE.copy()),
    "a_default": lambda: lambda *, table=TABLE: (table * 2).sum(),
}


@pytest.mark.parametrize("is_on_a_thread", [False, True])
@pytest.mark.parametrize("name", CAPTURED)
def test_work_on_a_captured_array_is_fused(anywhere, name, is_on_a_thread):
    def work():
        with gn.options(device=anywhere):
            assert_all_fused(CAPTURED[name]())
            return gn.fuse(CAPTURED[name](), strict=True)()

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work).result() if is_on_a_thread else work()
    assert_allclose(result, CAPTURED[name]()())


def test_explain_sees_work_on_attributes(fuse):
    class Ring:
        def __init__(self):
            self.u = np.ones(LARGE)

        def step(self):
            self.u = self.u + 0.1 * np.roll(self.u, 1)

    assert facts(Ring.step, Ring()).passes == 1


# strict=True


def test_strict_refuses_a_draw_on_the_host(fuse):
    with pytest.raises(TypeError, match="strict=True") as caught:
        fuse(lambda n: np.random.poisson(3, (n, n)) * 2, strict=True)(48)
    frames = traceback.extract_tb(caught.tb)
    assert "np.random.poisson" in [each.line for each in frames if each.name == "<lambda>"][-1]


UNFUSED = {
    "a_draw": lambda pd: (lambda rng: rng.exponential(size=LARGE), np.random.default_rng(0)),
    "a_series": lambda pd: (lambda s: s * 2, pd.Series(TABLE)),
    "a_method_of_a_series": lambda pd: (lambda s: s.cumsum(), pd.Series(TABLE)),
    "a_masked_array": lambda pd: (lambda m: m + 1, np.ma.masked_less(TABLE, 5)),
    "half_floats": lambda pd: (lambda box: box[0] * 2, [np.ones(LARGE, "f2")]),
    "a_global": lambda pd: (lambda _: np.median(TABLE), None),
    "the_least_size": lambda pd: (lambda s: s * 2, pd.Series(np.ones(2048))),
}


@pytest.mark.parametrize("name", UNFUSED)
def test_strict_refuses_any_unfused_step_on_a_large_array(fuse, pd, name):
    function, argument = UNFUSED[name](pd)
    with pytest.raises(TypeError, match="strict=True"):
        fuse(function, strict=True)(argument)


def test_strict_takes_small_steps_and_unused_arrays(fuse, pd):
    @fuse(strict=True)
    def f(x, small, unused, rng):
        return x * float((small * 2).sum()) + rng.integers(1, 2)

    result = f(TABLE, pd.Series([1.0, 2.0]), pd.Series(TABLE), np.random.default_rng(0))
    assert_identical(result, TABLE * 6 + 1)


# retrace=False


def test_retrace_false_repeats_stores_to_attributes(fuse):
    clock = types.SimpleNamespace(t=0.0)

    @fuse(retrace=False)
    def step(x):
        clock.t += 1
        x += 1

    for n in [2, 2, 2, LARGE, LARGE, LARGE]:
        step(np.zeros(n))
    assert clock.t == 6


def test_retrace_false_repeats_stores_to_globals(fuse):
    @fuse(retrace=False)
    def step(x):
        global COUNT
        COUNT += 1
        x += 1

    before, x = COUNT, np.zeros(LARGE)
    for _ in range(3):
        step(x)
    assert (COUNT - before, x[0]) == (3, 3)


def test_retrace_false_repeats_stores_to_closures(fuse):
    count, x = 0, np.zeros(LARGE)

    @fuse(retrace=False)
    def step(x):
        nonlocal count
        count += 1
        x += count

    for _ in range(3):
        step(x)
    assert (count, x[0]) == (3, 6)


def test_retrace_false_repeats_print_and_logging(fuse, capsys, caplog):
    printing = fuse(lambda x: print("step") or x + 1, retrace=False)
    logged = fuse(lambda x: logging.getLogger("model").warning("step") or x + 1, retrace=False)
    for _ in range(3):
        assert_identical(printing(TABLE), logged(TABLE))
    assert (capsys.readouterr().out, caplog.messages) == ("step\n" * 3, ["step"] * 3)


def store_an_item(log):
    log[:] = [*log, 0]


def extend_in_place(log):
    log += [0]


def delete_an_item(log):
    del log[0]


@pytest.mark.parametrize(
    "effect",
    [
        lambda log: log.append(0),
        lambda log: log.pop(),
        lambda log: list.append(log, 0),
        lambda log: list(map(log.append, [0])),
        store_an_item,
        extend_in_place,
        delete_an_item,
    ],
)
def test_retrace_false_repeats_changes_to_lists(fuse, effect):
    log, x = [0] * 5, np.zeros(LARGE)

    @fuse(retrace=False)
    def step(x):
        effect(log)
        x += 1

    for _ in range(3):
        step(x)
    assert (abs(len(log) - 5), x[0]) == (3, 3)


def test_retrace_false_repeats_writes_to_captured_arrays(fuse):
    total = np.zeros(LARGE)
    step = fuse(lambda x: np.add(total, x, out=total).sum(), retrace=False)
    assert [step(np.ones(LARGE)) / LARGE for _ in range(3)] == [1, 2, 3]


def test_retrace_false_draws_new_numbers(fuse):
    class Noise:
        rng = np.random.default_rng(0)

        @fuse(retrace=False)
        def add(self, x):
            return x + self.rng.random(3)

    drawn = [Noise().add(np.zeros(3)), (noise := Noise()).add(np.zeros(3)), noise.add(np.zeros(3))]
    assert_identical(np.array(drawn), np.random.default_rng(0).random((3, 3)))


def test_retrace_false_runs_once_without_effects(fuse):
    def halved(x):
        return x / 2

    @fuse(retrace=False)
    def no_effects(x):
        terms = [halved(x) for _ in range(2)]
        x += sum(terms) * len(terms) + np.ones(len(x))

    x = np.zeros(LARGE)
    assert "no_effects" in python_calls(no_effects, x)
    assert "no_effects" not in python_calls(no_effects, x)
    assert_array_equal(x, 4)


# Functions with no source


@pytest.mark.parametrize("n", [4, LARGE])
@pytest.mark.parametrize(
    "body",
    [
        "x += 1; return box[0].sum()",
        "x[:] = 0; box[0][1] = 7; return x.sum()",
        "y = x * 2; box[0][:] = 5; return y",
        "np.multiply(x, 2, x); return box[0] + 1",
        "box.append(x * 2); return x",
        "x[1:] += np.cumsum(x)[:-1]; return x[::2], np.zeros(len(x)) + x",
        "x += 1; return [each * x for each in (1, 2)], float(x.sum())",
    ],
)
def test_a_function_with_no_source(fuse, body, n):
    def outcome(wrap):
        box = collections.deque([np.ones(n)])
        return wrap(defined(f"def f(x): {body}", has_source=False, box=box)["f"])(box[0]), [*box]

    assert_same(outcome(fuse), outcome(lambda f: f), assert_identical)


def test_the_arguments_of_a_function_with_no_source_are_fused(anywhere):
    assert_all_fused(eval("lambda x: (x * 2 + 1).sum()"), TABLE)


def test_a_helper_with_no_source_gets_real_arrays(fuse):
    box = [np.ones(LARGE)]
    text = "def helper(y): box[0] += y; return type(y), type(y.sum())"
    helper = defined(text, has_source=False, box=box)["helper"]

    @fuse
    def f(x):
        x += 1
        before = x * 10
        return helper(x * 2), before.max(), x.max()

    assert f(box[0]) == ((np.ndarray, np.float64), 20, 6)
