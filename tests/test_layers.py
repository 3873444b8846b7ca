"""Imports and includes run one way, as docs/architecture.md lists the folders."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may use those before it. Folders that share a string may not use each other.
PYTHON = ["_ir", "_passes", "_codegen", "_compile", "_trace", "_numpy", "_interop", "_scipy"]
PYTHON += ["_convert", "_loops", "_session", "_array", "_integrate _module", "_dask", "_cli _moved"]
C = ["core", "parse", "cpu cuda", "runtime", "python", "record", "session", "array"]
C += ["convert", "loops", "module"]


def _imports(path):
    """The files that it may import when it runs. A call that meets a Dask array imports `_dask`."""
    tree = ast.parse(path.read_text())
    blocks = [
        n for n in tree.body if isinstance(n, ast.If) and ast.unparse(n.test) == "TYPE_CHECKING"
    ]
    for_types = {each for block in blocks for line in block.body for each in ast.walk(line)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node not in for_types:
            folder = ROOT.joinpath(*node.module.split("."))
            for name in node.names if node.module.startswith("gpunum") else ():
                files = [folder / f"{name.name}.py", folder / name.name / "__init__.py"]
                files += [folder.with_suffix(".py"), folder / "__init__.py"]
                found = next(filter(Path.exists, files), None)
                is_late = node not in tree.body and "_dask" in (found or ROOT).parts
                if found and found != ROOT / "gpunum/__init__.py" and not is_late:
                    yield found


def _includes(path):
    for name in re.findall(r'#include "(\w+/\w+)\.h"', path.read_text()):
        yield from (ROOT / "csrc").glob(f"{name}.h")


def _used_folders(path, uses, top, seen=()):
    """Also by way of files that lie in no folder."""
    for used in set(uses(path)) - set(seen):
        parts = used.relative_to(top).parts
        yield from [parts[0]] if len(parts) > 1 else _used_folders(used, uses, top, (*seen, used))


@pytest.mark.parametrize(
    ("top", "pattern", "uses", "layers"),
    [("gpunum", "*/**/*.py", _imports, PYTHON), ("csrc", "*/*.[ch]", _includes, C)],
)
def test_a_folder_uses_only_those_below_it(top, pattern, uses, layers):
    level = {folder: i for i, layer in enumerate(layers) for folder in layer.split()}
    wrong = set()
    for path in (ROOT / top).glob(pattern):
        own = path.relative_to(ROOT / top).parts[0]
        used = set(_used_folders(path, uses, ROOT / top)) - {own}
        wrong |= {f"{own}/{path.name} uses {each}" for each in used if level[each] >= level[own]}
    assert sorted(wrong) == []


def test_the_tracers_files_in_c_form_no_cycle():
    needs = defaultdict(set)
    for path in (each for folder in C[-6:-3] for each in (ROOT / "csrc" / folder).iterdir()):
        needs[path.with_suffix("")] |= {x.with_suffix("") for x in _includes(path)}
    order = TopologicalSorter({name: used - {name} for name, used in needs.items()}).static_order()
    assert set(order) >= set(needs)
