"""The CUDA source that takes several maps, each a box, in one launch, for kernels/map/boxes.cuh."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from gpunum._codegen.cuda import named, symbol
from gpunum._codegen.formula import Formula
from gpunum._ir.nodes import DType


class BoxForm(NamedTuple):
    """All about a box that is not a parameter."""

    formula: Formula
    rank: int
    batch: int
    operands: tuple[tuple[DType, int], ...]
    """The inputs and then the output, each with the first of them that has its strides."""


class Kernel(NamedTuple):
    name: str
    source: str
    batches: tuple[int, ...]


_TEMPLATE = """\
struct NAME {{
    gn_box_tiles tiles[{count}];
{members}

    GN_INLINE void operator()(int tile) const {{{turns}
        {branches}
    }}
}};
"""
_TURNS = "\n        tile = taking_turns(tile, tiles[0].end, tiles[1].end);"
_BRANCH = """\
if (tile >= {first}) {{
            const auto at = box{n}.batch<{batch}>(tile - {first}, tiles[{n}].elements);
            const auto &operand = box{n}.operand;
            wait_for_earlier_kernels();
            at.store({output}, map{n}(
                {inputs}));
        }}"""


def _branch(number: int, box: BoxForm) -> str:
    places = [f"operand[{n}], operand[{like}]" for n, (_, like) in enumerate(box.operands)]
    dtypes = [symbol(dtype) for dtype, _ in box.operands]
    loads = [f"at.load<{dtype}>({place})" for dtype, place in zip(dtypes, places, strict=True)]
    inputs = f",\n{'':16}".join(loads[:-1])
    first = f"tiles[{number - 1}].end" if number else "0"
    return _BRANCH.format(n=number, first=first, batch=box.batch, output=places[-1], inputs=inputs)


@lru_cache(maxsize=256)
def kernel_for(boxes: tuple[BoxForm, ...], take_turns: bool) -> Kernel:
    """The last box should be the largest, since it is tried first."""
    members = "\n".join(
        f"    Box<{box.rank}, {len(box.operands)}> box{n};\n    {box.formula.name} map{n};"
        for n, box in enumerate(boxes)
    )
    branches = " else ".join(_branch(n, box) for n, box in reversed(list(enumerate(boxes))))
    source = "".join(dict.fromkeys(box.formula.source for box in boxes))
    source += _TEMPLATE.format(
        count=len(boxes), turns=_TURNS * take_turns, members=members, branches=branches
    )
    return Kernel(*named("Boxes", source), tuple(box.batch for box in boxes))
