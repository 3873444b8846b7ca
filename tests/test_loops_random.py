"""Seeded random loop nests, against plain Python: bits, types, aliases and exceptions."""

import random

import numpy as np
import pytest
from compiled_loops import check, module_of
from sweeps import in_sweeps

INTS, FLOATS = ["k", "m"], ["s", "t", "box.x"]
VECTORS = {"a": "f", "b": "f", "c": "f", "h": "f32", "n": "i", "box.v": "f"}
PRELUDE = """
import math
import numpy as np

def bump(x, i, by=1):
    x[i] += by
    if by > 2:
        return x[i]
    return by

def blend(p, q):
    for _ in range(2):
        p = 0.5 * (p + q)
    return p

def f(a, b, c, h, n, grid, box, out, rng):
    k, m, s, t, w, u = 1, 2, 0, 0.5, a[:3] * 1.0, b[:3]
"""


class Box:
    pass


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []
        self.has_slices = seed % 2 == 0  # innermost loops with none have a quick copy

    def pick(self, *choices):
        chosen = self.random.choice(choices)
        return chosen() if callable(chosen) else chosen

    def pick_some(self, plain, *choices):
        """Only the first so many have no slice."""
        return self.pick(*(choices if self.has_slices else choices[:plain]))

    def index(self):
        """Seldom out of bounds."""
        i = self.pick(*self.counters)
        if self.random.random() < 0.02:
            return self.pick(f"{i} + 6", self.integer)
        return self.pick(
            i,
            i,
            f"{i} - 1",
            f"{i} + 1",
            f"-{i}",
            f"7 - {i}",
            "-1",
            lambda: f"({self.integer(1)}) % 9",
            f"n[{i}] % 5",
        )

    def integer(self, depth=2):
        if not depth:
            return self.pick(*self.counters, *INTS, str(self.random.randint(-3, 9)))
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        return self.pick_some(
            12,
            a,
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {b} % 1009)",
            f"({a} // 3)",
            f"({a} ^ {b})",
            f"abs({a})",
            f"max({a}, {b})",
            f"int(n[{self.index()}])",
            f"n[{self.index()}]",
            "rng.integers(0, 5)",
            "len(out)",
            lambda: f"int({self.vector(1, self.span())}.argmax())",
            lambda: f"({a} if {self.test(0)} else {b})",
            lambda: f"(n[{(part := self.span())}] @ n[{part}] % 11)",
        )

    def real(self, depth=2):
        if not depth:
            element = f"{self.pick(*VECTORS)}[{self.index()}]"
            return self.pick(
                *FLOATS,
                element,
                element,
                f"grid[{self.index()}, {self.index()}]",
                "0.25",
                "w[1]",
                lambda: self.integer(0),
            )
        a, b = self.real(depth - 1), self.real(depth - 1)
        return self.pick_some(
            14,
            a,
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {b} * 0.1)",
            f"({a} / (1 + abs({b})))",
            f"min({a}, {b})",
            f"np.tanh({a} * 1.0)",
            f"math.sqrt(abs({a}))",
            f"({a} % 3)",
            f"blend({a}, {b})",
            "rng.normal()",
            "rng.random()",
            lambda: f"bump(c, {self.index()}, {self.integer(0)})",
            lambda: f"({a} if {self.test(0)} else {b})",
            lambda: f"({self.vector(1, self.span())}.max() + 0.0)",
            f"(a[{self.span()}].sum() + 0.0)",
        )

    def span(self, length=3):
        i = self.pick(*self.counters)
        return self.pick(
            f"{i} % 6 : {i} % 6 + {length}",
            f":{length}",
            f"-{length}:",
            f"{length - 1}::-1",
            f"1:{2 * length}:2",
        )

    def vector(self, depth, part):
        """With a slice, it has that length; and otherwise three elements."""
        if not depth:
            own = part or self.span()
            whole = [
                f"{self.pick(*VECTORS)}[{own}]",
                f"grid[{self.index()}, {own}]",
                f"grid[{own}, {self.index()}]",
                f"b[n[{own}] % 9]",
            ]
            return self.pick(
                *whole,
                *(
                    []
                    if part
                    else ["w", "u", lambda: f"np.array([{self.real(0)}, 1.5, {self.real(0)}])"]
                ),
            )
        a, b = self.vector(depth - 1, part), self.vector(depth - 1, part)
        return self.pick(
            a,
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {self.real(0)} * 0.1)",
            f"{a}[::-1]",
            f"np.where({a} > {b}, {a}, 0.5)",
            f"np.tanh({a} * 1.0)",
            f"blend({a}, {b})",
            f"{a}.copy()",
            f"np.sort({a} + 0.0)",
            lambda: f"({a} * 1.0 + bump(c, {self.index()}))",
        )

    def test(self, depth=1):
        if not depth:
            return self.pick(
                f"{self.real(0)} < {self.real(0)}",
                f"{self.integer(0)} % 3 == 0",
                f"0 < {self.integer(0)} <= 4",
            )
        return self.pick(
            self.test(0),
            f"{self.test(0)} and {self.test(0)}",
            f"not {self.test(0)} or {self.test(0)}",
        )

    def simple(self):
        i, target, sign = (
            self.pick(*self.counters),
            self.pick("a", "b", "c", "h", "box.v"),
            self.pick("=", "=", "+=", "-="),
        )
        part = self.pick(f":{i}", f"{i}:", f"{i}::2", f"{i}:0:-1", "1:-1")
        return self.pick_some(
            7,
            self.pick("a, b = b, a", "s, t = t, s", "k, m = m, k + 1", "t = t * 0.5 + s"),
            lambda: f"{self.pick(*INTS)} {sign} {self.integer()}",
            lambda: f"{self.pick(*FLOATS)} {sign} {self.real()}",
            lambda: f"{target}[{self.index()}] {sign} {self.real()}",
            lambda: f"{target}[{self.index()}] {sign} {self.real(1)}",
            lambda: f"grid[{self.index()}][{self.index()}] {sign} {self.real()}",
            lambda: f"n[{self.index()}] {sign} {self.integer()}",
            lambda: f"{target}[{part}] {sign} {self.vector(2, part)}",
            lambda: f"{target}[{self.span()}] {sign} {self.vector(2, None)}",
            lambda: f"grid[{part}, {self.index()}] {sign} {self.vector(1, part)}",
            lambda: (
                f"grid[{part}, 2:5] {sign} "
                f"np.outer({self.vector(0, part)}, {self.vector(0, None)}) * 0.1"
            ),
            lambda: f"{target}[{target} > {self.real(0)}] {sign} 0.125",
            lambda: f"{target}[n[{self.span()}] % 9] {sign} {self.vector(1, None)}",
            lambda: f"{self.pick('w', 'u')} {sign} {self.vector(1, None)}",
            lambda: (
                f"out.append({self.pick(self.real, self.integer, 'w', 'u', 'w * 2', '(k, s)')})"
            ),
            self.pick(
                "w, u = u, w",
                "a, b = b, a",
                "s, t = t, s",
                "k, m = m, k + 1",
                "box.v, c = c, box.v",
            ),
        )

    def loop(self, depth):
        i = "ijl"[len(self.counters)]
        outer = self.counters[-1] if self.counters else "7"
        head = self.pick(
            f"for {i} in range(7):",
            f"for {i} in range(len(a) - 3):",
            f"for {i} in range({outer}):",
            f"for {i} in range({outer}, -1, -1):",
            f"for {i} in range(1, len(a) - 3, 2):",
            f"for {i}, t in enumerate(b[:7]):",
            f"for {i}, s in zip(range(7), c):",
            f"for {i} in reversed(range(6)):",
            f"for {i}, m in np.ndindex(3, 2):",
            f"for {i} in (1, 4, 2):",
            "while",
        )
        self.counters.append(i)
        lines = [head] if head != "while" else [f"{i} = -1", f"while {i} < 6:", f"    {i} += 1"]
        lines += self.block(depth)
        self.counters.pop()
        return lines + ["else:", "    k += 5"] * (self.random.random() < 0.2)

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            chance = self.random.random()
            if depth and chance < 0.35 and len(self.counters) < 3:
                lines += self.loop(depth - 1)
            elif depth and chance < 0.5:
                lines += [
                    f"if {self.test()}:",
                    *self.block(depth - 1),
                    "else:",
                    *self.block(depth - 1),
                ]
            elif chance > 0.92:
                leave = self.pick(
                    "break", "continue", "continue", "return k, w, s", "out.append(f'{k}')"
                )
                lines += [f"if {self.test(0)} and {self.test(0)}:", f"    {leave}"]
            else:
                lines.append(self.simple())
        return [f"    {line}" for line in lines]

    def source(self):
        lines = [*self.loop(3), *self.loop(2), *self.loop(0), "return k, m, s, t, w, u, a, b, c, i"]
        return PRELUDE + "".join(f"    {line}\n" for line in lines)


def arguments(seed):
    rng, box = np.random.default_rng(seed), Box()
    memory, grid = rng.normal(size=40), rng.normal(size=(10, 10))
    starts = [0, 10, 20] if seed % 3 else [0, 1, 4]
    a, b, c = (memory[start : start + 10] for start in starts)
    box.x, box.v = 1, (grid[2], memory[::4], rng.normal(size=10))[seed // 3 % 3]
    h, n = rng.normal(size=10).astype(np.float32), rng.integers(0, 20, 10)
    return a, b, c, h, n, grid.T if seed % 2 else grid, box, [], rng


@pytest.mark.parametrize("group", [0, *in_sweeps(1, 2, 3)])
def test_random_nests(group, tmp_path, share):
    seeds, compiled = range(1000 * group, 1000 * group + (250 if share == 1 else 8)), 0
    for seed in seeds:
        module = module_of(Writer(seed).source(), tmp_path, f"nest{seed}")
        try:
            compiled += check(module.f, make=lambda seed=seed: arguments(seed)) > 0
        except AssertionError as error:
            raise AssertionError(f"{module.__file__} differs") from error
    assert compiled > len(seeds) / 2
