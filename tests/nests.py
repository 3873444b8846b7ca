"""Loops whose rounds are independent, and others that only look so."""

import random
import re

import numpy as np
from compiled_loops import module_of

N = 24
PRELUDE = f"""
import itertools, types
import numpy as np
N = {N}

def add(x, i):
    x[i] += 1
    return 2

def more():
    global tally
    tally += 1
    return 2

def f(a, b, h, n, grid, counts, out, k, width):
    global tally
    s, t, m, best, tally = 0.0, np.float32(0), 0, -9.0, 0
    where = last = row = None
    box = types.SimpleNamespace(total=0, column=grid[1])
"""


def arguments(seed=1):
    """Some seeds make arrays overlap, and turn the grid."""
    rng = np.random.default_rng(seed)
    memory, grid = rng.normal(size=2 * N), rng.normal(size=(N, N))
    a = memory[:N]
    b = [a, memory[N:], memory[N:], memory[1 : N + 1], a[::-1], grid[3], grid[:, 3]][seed % 7]
    h, n = rng.normal(size=N).astype(np.float32), rng.integers(0, N, N)
    return a, b, h, n, grid.T if seed % 2 else grid, np.zeros(N, np.int32), [], 2, 3


def module_with(lines, folder, name):
    ending = "return s, t, m, best, where, last, row, tally, box"
    return module_of(PRELUDE + "".join(f"    {x}\n" for x in (*lines, ending)), folder, name)


def lines_of(text):
    """A semicolon starts a line, and a colon that is no slice's an indented one."""
    parts = re.split(r"(?<![ \[]): ", text)
    lines = [part + ":" * (i < len(parts) - 1) for i, part in enumerate(parts)]
    return ["    " * i + each for i, line in enumerate(lines) for each in line.split("; ")]


INDEPENDENT = [
    "for i in range(N): a[i] = 2 * a[i] + b[i - 1]",
    "for i, x in enumerate(a): a[i] = x * x",
    "for i in range(N - 1, -1, -1): a[N - 1 - i] = b[i]",
    "for i in range(N // 2): a[2 * i], a[2 * i + 1] = a[2 * i + 1], a[2 * i]",
    "for i in range(0, N, k): a[i : i + k] -= a[i]",
    "for i in range(N // k): for j in range(k): a[i * k + j] = j + b[i]",
    "for row in grid: row /= np.abs(row).max()",
    "for j in range(N): for i in range(1, N): grid[i, j] += 0.5 * grid[i - 1, j]",
    "for i in range(k + 1, N): grid[i, k:] -= grid[i, k] * grid[k, k:]",
    "for i, j in np.ndindex(6, 8): grid[4 * i : 4 * i + 4, 3 * j + 1] = i - j",
    "for i, j in itertools.product(range(1, N, k), range(5)): grid[j, i] += a[i]",
    "for i in range(N): for j in range(i + 1, N): grid[i, j] = grid[j, i] = a[i] - grid[j, i]",
    "for i in range(k, N): grid[i, i] = 0; for j in range(i): grid[j, i] = grid[i, j] + 1",
    "for i in range(N): grid[i:, i] = grid[i, i:N] = a[i:] * grid[i, i]",
    "for i in range(N): grid[i, :i] = 2 * grid[:i, i]",
    "for i in range(N): row = np.sort(grid[i]); a[i] = row[3]",
    "for i in range(N): if a[i] > 1: last = a[: i + 1] * 2; row = last[::2]",
    "for i in range(N): s += a[i] * 1e9; t = t - h[i]; m += int(n[i]); tally -= 1",
    "for i in range(N): best = max(best, a[i]); s = min(s, h[i]); m = max(m, n[i])",
    "for i in range(N): best = max(best, np.nan if i == 7 else 0.0 * (9 - i))",
    "for i in range(N): box.total += a[i] if i else 1",
    "for i in range(N): grid[k, i] = grid[k - 1, i - 1] + grid[0, n[i]]",
    "for i, x in enumerate(grid[0]): box.column[i] = x",
    "for i in range(N): a[n[i]] += 1 if i % 2 else 0.5",
    "for i in range(N): if a[i] > best: best, where = a[i], i",
    "for i in range(N): counts[n[i]] += 1; h[n[i] % 3] -= np.float32(a[i]); b[0] += a[i]",
    "for i in range(N): out.append((i, grid[i] * 2, grid[i]))",
    "for i in range(N): a[i] = 0; if i == N - 4: break",
    "for i in range(N): a[i] = 0; if i == N - 4: return grid[i]",
    "for i in range(N): a[i] = 0; m += 1; out.append(i); b[i + 4] = 1",
    "for i in range(N): a[i] = 0; m += 392_483_916_461_905_354",
]
DEPENDENT = [
    "for i in range(1, N): a[i] += a[i - 1]",
    "for i in range(N): a[i] = a[-i] + 1",
    "for i in range(-N, N): a[i] = 2 * a[i] + i",
    "for i in range(N): a[i] = a[k] + 1",
    "for i in range(N): a[i] = a.max() + 1",
    "for i in range(N): grid[k, i] = grid[k - N, i - 1] + 1",
    "for i in range(N): grid[k, i] = grid[:width, i - 1].max() + 1",
    "for i in range(N): best = max(best, a[i]); b[i] = best",
    "for i in range(N): best = max(np.nan if i == 7 else a[i], best)",
    "for i in range(N): best = max(best, a[i] if i % 2 else h[i])",
    "for i in range(N): s = min(s, a[i]); s = max(s, b[i])",
    "for i in range(N): a[n[i]] = i",
    "for i in range(N): a[i // 2] = i",
    "for i in range(N): a[i * (k - 2)] = i",
    "for i in range(0, N, k): a[i : i + width] = i",
    "for i in range(N // width): for j in range(width): a[i * k + j] = i",
    "for i, j in np.ndindex(N, 3): a[i] = 2 * a[i] + j",
    "for i, j in np.ndindex(6, 6): a[i + j] = i",
    "for i in range(N): grid[i] = grid[:, i] + 1",
    "for i in range(N): for j in range(N): grid[i, j] = grid[j, i] + 1",
    "for i in range(1, N): for j in range(i - 1, N): grid[i, j] = grid[j, i] + 1",
    "for i in range(N - 1): for j in range(i + 2): grid[i, j] = grid[j, i] + 1",
    "for i in range(N): grid[i, i:] = grid[:i, i].sum() + 1",
    "for i in range(-3, N): grid[i, i:] = grid[i:, i] + 1; grid[i:, i] = i",
    "for i in range(N): for j in range(i): grid[i, j - 1] = grid[j - 1, i] + 1",
    "for i in range(N): grid[i, 0] = grid.T[0, i - 1] + 1",
    "for i in range(N): row = grid[i] if i % 2 else grid[0]; row[1] = i",
    "for i in range(N): row = a; row[0] = i; a[i] = 5",
    "for i in range(N): s += a[i]; b[i] = s",
    "for i in range(N): if a[i] > 0: a[m] = i; m += 1",
    "for i in range(N): b[i] = best; if a[i] > 0: best = a[i]",
    "for i in range(N): counts[n[i]] += add(counts, n[i])",
    "for i in range(N): tally += more()",
    "for i in range(N): counts[n[i]] += 1; a[i] = counts[0]",
    "for i in range(N): out.append(len(out))",
    "for i in range(N): m += a[i] if i > 9 else 1; t += a[i] if i > 15 else h[i]",
]


class Writer:
    """Its rounds are independent, but for a statement now and then."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self):
        others = ["i - 1", "i + 1", "-i", "k", "j", "n[i]", "i // 2", "i + j", "N - 1 - i", "m % N"]
        return self.pick(*others) if self.random.random() < 0.08 else self.own

    def element(self):
        i = self.index()
        return self.pick(f"a[{i}]", f"b[{i}]", f"h[{i}]", f"grid[{i}, j]", f"grid[{i}][j - 1]")

    def real(self):
        rare = self.pick("s", "best", "grid[j, i]", "a[:j].max(initial=0)", "counts[j]", "tally")
        plain = self.pick(self.element(), "j", "0.3", f"grid[{self.index()}, j:].max()")
        return f"{self.element()} * 0.5 + {rare if self.random.random() < 0.06 else plain}"

    def statement(self):
        sign, i = self.pick("=", "+=", "-="), self.index()
        span = self.pick(f"{i}:", f"{i} + j :", f":{i}", f":{i} + j", "j")
        return self.pick(
            f"{self.element()} {sign} {self.real()}",
            f"{self.element()} {sign} {self.real()}",
            f"grid[{i}, j:] {sign} {self.real()}",
            f"a[{i} : {i} + {self.pick(1, 1, 1, 2, 'k')}] {sign} {self.real()}",
            f"grid[{i}, {span}] {sign} grid[{span}, {self.index()}] + 1",
            f"row = grid[{i}]; row[j] {sign} 1",
            f"last = grid[{i}] * 2",
            f"{self.pick('s', 't', 'box.total')} += {self.real()}",
            f"m += {self.pick('j', 'n[i]', 'int(n[i])')}",
            f"best = max(best, {self.real()})",
            f"grid[{self.pick('k', 1, -1)}, {i}] = grid[{self.pick('k', 1, 'N - 1')}, i - 1] + 1",
            f"where = {self.pick('i', 'j', '(i, j)')}",
            f"counts[n[{i}] % 5] += {self.pick(1, 'j', 'add(counts, j)')}",
            f"out.append({self.pick('i', self.real(), f'grid[{i}]', f'grid[{i}] + 1')})",
        )

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            chance, test = self.random.random(), f"if {self.real()} > {self.pick(0, 1, 2)}:"
            if depth and chance < 0.25:
                lines += [f"for j in range({self.pick(3, 'N', 'k', 'i % N')}):", *self.block(0)]
            elif depth and chance < 0.45:
                lines += [test, *self.block(depth - 1)]
            elif chance > 0.94:
                lines += [test, f"    {self.pick('break', 'continue', 'return i', 'm //= 0')}"]
            else:
                lines.append(self.statement())
        return [f"    {line}" for line in lines]

    def lines(self):
        head, self.own = self.pick(
            ("for i in range(N - 1):", "i"),
            ("for i in range(N - 2, -1, -1):", "i"),
            ("for i in range(k + 1, N - 1):", "i"),
            ("for i in range(-3, N - 1):", "i"),
            ("for i in range(0, N - 1, k):", "i"),
            ("for i in range(N // 2 - 1):", "2 * i"),
            ("for i in range(N // k - 1):", "i * k"),
            ("for i, x in enumerate(b[1:]):", "i"),
            ("for i, x in np.ndindex(N - 1, 2):", "i"),
        )
        return [head, "    j = 1", *self.block(2)]
