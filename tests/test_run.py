"""`python -m gpunum run` is `python` in every way that a script can tell."""

import re
import signal
import textwrap
import zipfile

import numpy as np
import pytest
from places import run_python

RUN = ("-m", "gpunum", "run")
START = "import sys\nimport numpy as np\nu = np.ones((100, 100))\nu[1:] += u[:-1] * 2\n"
SCRIPTS = {
    "its_names": """
        n: int = 3
        later: float
        print(__name__, __doc__, __package__, __spec__, __file__, type(__loader__).__name__)
        print(sys.argv, sys.path[0], sorted(globals()), sys.modules["__main__"].u is u)
        print(sys.modules["__main__"].__annotations__, type(u), u.sum())
    """,
    "an_exit_code": """
        import atexit
        atexit.register(lambda: print(type(u), type(v), u.sum(), v.sum()))
        v = u * 2
        u += 1
        sys.exit(3)
    """,
    "an_exit_text": "sys.exit(f'{u.sum()} is too much')",
    "a_traceback": """
        def inner(x):
            return {}[float(x.sum())]
        try:
            inner(u)
        except KeyError as error:
            raise ValueError("no such total") from error
    """,
    "its_own_excepthook": """
        import traceback
        sys.excepthook = lambda *e: print([x.name for x in traceback.extract_tb(e[2])], u.sum())
        u += 1
        u + np.ones(3)
    """,
    "a_syntax_error": "print(u.sum()",
    "a_syntax_warning": "print(u is 1)",
    "pickles": """
        import dataclasses, pickle
        @dataclasses.dataclass
        class State:
            u: np.ndarray
        print(pickle.loads(pickle.dumps(State(u * 2))).u.sum(), State.__module__)
    """,
    "processes": """
        import multiprocessing, warnings
        warnings.simplefilter("ignore")
        def total(k):
            return k * u.sum()
        if __name__ == "__main__":
            u += 1
            for how in ("fork", "spawn"):
                with multiprocessing.get_context(how).Pool(1) as pool:
                    print(pool.map(total, [1, u.max()]))
    """,
    "a_thread_that_outlives_it": """
        import threading
        def later():
            threading.main_thread().join()
            print(type(u), u.sum())
        threading.Thread(target=later).start()
        u = u * 3
    """,
    "a_file_that_is_left_open": """
        class Log:
            def __init__(self):
                self.file = open(sys.stdout.fileno(), "w", closefd=False)
        log = Log()
        log.file.write(f"{u.sum()}")
    """,
    "a_module_with_a_standard_name": "import timeit\nprint(timeit.MINE)",
    "gpunums_own": """
        import gpunum as gn
        d = gn.to_device(u, device="cpu")
        v = u * 2
        print(type(d + 1), type(d.sum(0)), type(gn.fuse(lambda x: x * 2)(d)))
        print(type(v), (d + v).sum())
        for call in (
            lambda: gn.sum(v, device="gpu0"),
            lambda: gn.fuse(np.sin)(v, device="gpu0"),
            lambda: gn.fuse(lambda x: np.median(x), strict=True)(v),
        ):
            try:
                call()
            except (TypeError, ValueError) as error:
                print(type(error))
        print(gn.fuse(np.negative, device="cpu")(v).sum(), eval("type(v)"))
    """,
    "input": "u *= float(input('how much? '))\nprint(u.sum())",
    "ctrl_c": """
        import atexit, signal
        atexit.register(lambda: print(u.sum()))
        u += 1
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.raise_signal(signal.SIGINT)
    """,
    "its_own_module": """
        import helper
        from helper import *
        helper.step(u)
        print(u.sum(), type(helper.table), table.sum(), helper.__name__)
    """,
    "a_class_and_a_star": """
        from math import *
        class Grid:
            total = u.sum()
            twice = u * 2
        u += 1
        print(Grid.total, type(Grid.twice), Grid.twice.sum(), floor(u.max()), [k for k in range(2)])
        exec("u += 1")
        globals()["w"] = u + 1
        print(eval("u.sum() + w.sum()"))
    """,
}
HELPER = "import numpy as np\ntable = np.ones(10_000) * 2\ndef step(u):\n    u += table.mean()\n"


def outcome(*arguments, folder):
    finished = run_python(*arguments, check=False, cwd=folder, input="2\n")
    return finished.returncode, finished.stdout, finished.stderr


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text('"""What it is."""\n' + START + textwrap.dedent(text))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_cannot_tell(name, tmp_path):
    write(tmp_path, "sub/script.py", SCRIPTS[name])
    (tmp_path / "sub/helper.py").write_text(HELPER)
    (tmp_path / "sub/timeit.py").write_text("MINE = 1")
    given = ("sub/script.py", "--report", "-m", "two words", "--", "-h")
    expected = outcome(*given, folder=tmp_path)
    assert outcome(*RUN, *given, folder=tmp_path) == expected
    statuses = {"an_exit_code": 3, "ctrl_c": -signal.SIGINT}
    assert expected[0] == statuses.get(name, int(bool(re.search("text|trace|hook|error", name))))


@pytest.mark.parametrize(
    "given", [("-m", "package.part"), ("-m", "package"), ("package",), ("a.zip",)]
)
def test_modules_folders_and_archives(given, tmp_path):
    text = "print(__name__, __package__, __spec__.name, __file__, sys.argv, sys.path[0], u.sum())"
    for name in ("part", "__main__"):
        write(tmp_path, f"package/{name}.py", text)
    (tmp_path / "package/__init__.py").write_text("print('imported')")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "package/__main__.py", "__main__.py")
    expected = outcome(*given, "-x", folder=tmp_path)
    assert expected[0] == 0
    assert outcome(*RUN, *given, "-x", folder=tmp_path) == expected


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + START.replace("\n", "\r\n").encode() + "print('é')".encode(),
        b"# coding: latin-1\n" + START.encode() + b"print('\xe9')",
    ],
)
def test_files_as_people_save_them(data, tmp_path):
    (tmp_path / "a b.py").write_bytes(data + b"\ndef f(x):\n\treturn x * 2\nprint(f(u).sum())")
    assert outcome(*RUN, "a b.py", folder=tmp_path) == (0, "é\n59600.0\n", "")


@pytest.mark.parametrize(
    ("given", "status", "words"),
    [
        ((), 2, "name a script"),
        (("absent.py",), 2, "can't open file"),
        (("-m", "absent"), 1, "No module named absent"),
        ((".",), 1, "can't find '__main__'"),
        (("--device", "gpu0", "a.py"), 2, "gpu0"),
    ],
)
def test_mistakes(given, status, words, tmp_path):
    found, _, told = outcome(*RUN, *given, folder=tmp_path)
    assert (found, words in told, "Traceback" in told) == (status, True, False), told


def test_a_script_is_one_call_and_has_a_report(tmp_path):
    (tmp_path / "helper.py").write_text(
        "def step(u):\n    u[1:] = np.sin(u[:-1])\nimport numpy as np"
    )
    text = """
        import gpunum as gn, helper
        u = np.ones((1000, 1000))
        for _ in range(50):
            gn.fuse(helper.step)(u) if sys.argv[1:] else helper.step(u)
        np.save("u", u)
    """
    write(tmp_path, "script.py", text)
    outcome("script.py", folder=tmp_path)
    expected = np.load(tmp_path / "u.npy")
    for more in ((), ("decorated",)):
        status, printed, told = outcome(
            *RUN, "--device", "cpu", "--report", "script.py", *more, folder=tmp_path
        )
        assert (status, printed) == (0, "")
        assert re.search(r"cores +helper.py:2 +u\[1:\] = np.sin", told), told
        np.testing.assert_array_equal(np.load(tmp_path / "u.npy"), expected)


@pytest.mark.gpu
def test_arrays_stay_on_the_gpu_between_calls(tmp_path):
    text = """
        import gpunum as gn
        @gn.fuse
        def step(u):
            u[1:] = u[:-1] / 2 + 1
            return u.max()
        with gn.profile() as profile:
            for _ in range(20):
                step(u) > 0
            print(u.sum())
        print(sum(call._stage_bytes["upload"] for call in profile.calls) // u.nbytes)
    """
    write(tmp_path, "script.py", text.replace("step(u) > 0", "assert step(u) > 0"))
    assert outcome(*RUN, "--device", "cuda", "script.py", folder=tmp_path)[1].split()[1] == "1"
