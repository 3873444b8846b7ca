"""C trusts no program, and one that it has prepared gives the right answer on every later run."""

import dataclasses

import numpy as np
import pytest
from formulas import assert_close, check, cuda_source, passes, stored
from places import assert_identical

import gpunum as gn
from gpunum import _core
from gpunum._codegen.formula import Instruction, formula_of
from gpunum._compile import commands
from gpunum._compile.commands import Access, Buffer, Parameter, Role, Seam, Space
from gpunum._ir.nodes import Dot, Polynomial, Reduce

F8 = np.dtype("f8")
X = np.arange(8.0)
READ, WRITE = Access(0, F8, 0, (8,)), Access(1, F8, 0, (8,))
COPY = commands.Map(space=Space((8,), (0,), (False,)), inputs=(READ,), outputs=(WRITE,))
SCALED = formula_of(
    (
        Instruction("input", F8, (), False),
        Instruction("scalar", F8, (), True),
        Instruction("multiply", F8, (0, 1), False),
    ),
    (2,),
    False,
)


def execute(command, strides=(8,)):
    """With one argument, one result, a temporary of 32 bytes, and the number 2."""
    builder = commands.ProgramBuilder()
    result = Buffer(Role.RESULT, dtype=F8, shape=(8,), strides=strides)
    builder.buffers += [Buffer(Role.ARGUMENT), result, Buffer(Role.TEMPORARY, 32)]
    builder.commands.append(command)
    trace = _core.Trace("test", _core.C.GNTR_EAGER)
    trace.array(X)
    trace.append_numbers(2.0)
    return trace.run((), None, "cpu", None, None, builder.finish())[0]


def test_sound_programs_run():
    assert_identical(execute(COPY), X)
    assert_identical(
        execute(dataclasses.replace(COPY, inputs=(Access(0, F8, 56, (-8,)),))), X[::-1]
    )
    assert_identical(
        execute(dataclasses.replace(COPY, formula=SCALED, scalars=(Parameter(False, 0),))), 2 * X
    )


@pytest.mark.parametrize(
    "fault",
    [
        {"inputs": (READ._replace(offset=8),)},
        {"inputs": (READ._replace(offset=-8),)},
        {"inputs": (READ._replace(offset=2**63 - 1),)},
        {"inputs": (READ._replace(strides=(16,)),)},
        {"inputs": (READ._replace(strides=(2**62,)),)},
        {"inputs": (READ._replace(strides=()),)},
        {"inputs": (READ._replace(buffer=2),)},
        {"inputs": (READ._replace(buffer=3),)},
        {"inputs": (READ._replace(buffer=-1),)},
        {"inputs": (READ._replace(seams=(Seam(2, 8, 4, 64),)),)},
        {"inputs": ()},
        {"outputs": (WRITE._replace(offset=1),)},
        {"outputs": (WRITE._replace(buffer=0),)},
        {"outputs": (WRITE._replace(buffer=2),)},
        {"outputs": (WRITE, WRITE)},
        {"space": Space((9,), (0,), (False,))},
        {"space": Space((-1,), (0,), (False,))},
        {"space": Space((8,), (1,), (False,))},
        {"space": Space((8,), (0,), (True,))},
        {"formula": SCALED},
        {"formula": SCALED, "scalars": (Parameter(False, 1),)},
        {"formula": SCALED, "scalars": (Parameter(True, 2),)},
        {
            "formula": SCALED,
            "scalars": (Parameter(False, 0),),
            "inputs": (READ._replace(dtype=np.dtype("u1")),),
        },
        {"fused": COPY, "fused_commands": 2},
    ],
    ids=lambda fault: "-".join(fault),
)
def test_a_faulty_command_is_refused(fault):
    with pytest.raises(ValueError, match="refused to run"):
        execute(dataclasses.replace(COPY, **fault))


def test_other_faults_are_refused():
    operands = {"space": COPY.space, "inputs": (READ,), "outputs": (WRITE,)}
    for faulty in (
        lambda: execute(COPY, strides=(16,)),
        lambda: execute(commands.Check(flag=0, failure="an argument is no flag", error=ValueError)),
        lambda: execute(
            commands.Poly(**operands, coefficients=READ, count=9, dtype=F8, compensated=False)
        ),
    ):
        with pytest.raises(ValueError, match="refused to run"):
            faulty()


def test_an_argument_that_shrinks_during_the_call():
    x = np.ones(100_000)
    unseen = x.resize

    def shrinks(traced):
        unseen(10, refcheck=False)
        return traced.sum()

    assert gn.fuse(shrinks)(x) == 10


def test_a_view_cannot_leave_its_array(device):
    with pytest.raises(ValueError, match="outside its array"):
        gn.zeros(8, device=device)._view(8, (8,), (8,))
    with pytest.raises(ValueError, match="outside its array"):
        gn.fuse(lambda x: (x * 2)._view(0, (8,), (16,)))(X, device=device)


def several_passes(x, k):
    y = np.roll(x, 1, 1) * k + x
    return y - y.max(0), (y > k).sum(), y.T @ x[:, 0], np.interp(x, [0, k], [1, -1])


def test_a_program_runs_again_on_other_arrays_and_numbers(device):
    rng = np.random.default_rng(0)
    fused = gn.fuse(several_passes)
    kept = []
    for call, start in enumerate([0, 0, 2, 1, 1, 0, 0, 4]):  # which moves the address
        host = rng.integers(0, 9, 70 * 64 + 4).astype("f8")
        d = gn.to_device(host, device=device)
        x, on_device = (each[start : start + 70 * 64].reshape(70, 64) for each in (host, d))
        with gn.options(**({"max_blocks": 2} if call == 5 else {})):
            kept.append((fused(on_device, 2.0**call), several_passes(x, 2.0**call)))
        if call == 3:
            gn.free_memory()
    for actual, expected in kept:
        for pair in zip(map(gn.to_host, actual), expected, strict=True):
            assert_identical(*pair)


A = np.random.default_rng(0).normal(size=(70, 130)).astype("f4")


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda a: gn.matvec(a, a[0]), Dot),
        (lambda a: gn.vecmat(a[:, 0], a[:, ::-1]), Dot),
        (lambda a: gn.matvec(a.T, a[:, 1] * 2, dtype="f8"), Dot),
        (lambda a: gn.vecdot(a.T[:70], a[:, :70]), Dot),
        (lambda a: gn.matvec(a * 2, a[0]), Reduce),
        (lambda a: gn.polyval([1, 2.5, 3], a), Polynomial),
        (lambda a: gn.polyval(a[0, :9], a.T, ascending=True, compensated=True), Polynomial),
        (lambda a: gn.polyval(a.ravel()[:300] / 9, a / 9) + 1, Polynomial),
        (lambda a: gn.polyval(a[0, :9], a * 2, compensated=True), None),
    ],
)
def test_a_fused_job_runs_as_the_built_in_one_if_it_is_alone(place, function, kind):
    kinds = {type(node.op) for node in stored(function, A)}
    assert kinds & {Dot, Reduce, Polynomial} == {kind} - {None}
    assert_identical(place.call(gn.fuse(function), A), function(A))


def equation_of_state(s, t, p):
    """As in the public ones, powers of three inputs are shared by many terms."""
    powers = [[np.sqrt(abs(x)) ** n for n in range(1, 7)] for x in (s, t, p)]
    terms = [a * b * c for a in powers[0] for b in powers[1] for c in powers[2][:3]]
    return sum(k * term for k, term in enumerate(terms)) / sum(terms)


def test_a_long_formula_of_few_inputs_is_one_pass(place):
    assert passes(equation_of_state, *A[:3]) == (1, 0)
    check(place, equation_of_state, *A[:3].astype("f8"), compare=assert_close)


def same_numbers(x, y):
    for _ in range(300):
        x = x / 3 + y
    return x


def changing_numbers(x, y):
    for k in range(300):
        x, y = np.sqrt(abs(y)) * k, x / (k + 2) + 1
    return x, y


def two_loops_and_a_value_from_the_middle(x, y):
    history = []
    for _ in range(200):
        x = y / (abs(x) + 1)
        history.append(x)
    for _ in range(60):
        y = (y + history[77]) % 3
    return x + y


def no_loop(x, y):
    steps = [lambda a, b: a / (abs(b) + 1), lambda a, b: np.sqrt(abs(a)) - b, lambda a, b: a % 2.5]
    for choice in np.random.default_rng(0).integers(3, size=100):
        x, y = steps[choice](x, y), x
    return x


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (same_numbers, "round < 29"),
        (changing_numbers, "* round]"),
        (two_loops_and_a_value_from_the_middle, "round < 59"),
        (no_loop, "__noinline__"),
    ],
)
def test_long_kernels_have_loops_and_calls(place, function, words):
    assert words in cuda_source(function, *A[:2])
    check(place, function, *A[:2])
