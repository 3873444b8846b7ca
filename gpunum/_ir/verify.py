"""Checks a graph. A fault is an AssertionError, which no caller takes for a user's mistake."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache, reduce

from gpunum._ir import index_maps, regions
from gpunum._ir import nodes as ir
from gpunum._ir.index_maps import Shape
from gpunum._ir.nodes import BOOL, INT64, UINT64, DType, Node
from gpunum._ir.operations import OPERATIONS, PARTS, ufunc_named
from gpunum._ir.printer import show

COMPLEX_ARITHMETIC = "complex arithmetic"
"""A kind of its own here, since a rewrite removes it and leaves other element-wise nodes."""


@cache
def _result_dtype(name: str, dtype: DType, given: tuple[DType, ...]) -> DType | None:
    """None unless there is a loop for just these operands, since no node converts its own."""
    if ufunc := ufunc_named(name):
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
        return loop[ufunc.nin + name.endswith("'")] if loop[: ufunc.nin] == given else None
    if name in ("real", "imag"):
        return ir.part_dtype(*given)
    wanted = {
        "cast": given[:1],
        "complex": (ir.part_dtype(dtype),) * 2,
        "where": (BOOL, dtype, dtype),
        "multiply_add": (dtype,) * 3,
        "gather": (INT64, UINT64, INT64, dtype),
    }
    return dtype if name in OPERATIONS and wanted.get(name, given) == given else None


def _broadcast(operands: list[Node]) -> Shape:
    return reduce(index_maps.broadcast_shapes, [each.shape for each in operands])


def _is_inside(region: regions.Region, array: Node, order: Shape) -> bool:
    """A region that moves is checked when it runs."""
    ((low, end),) = index_maps.reach(region.shape, ((region.offset, *region.strides),))
    fits = low >= 0 and end <= array.size * array.dtype.itemsize
    is_order = sorted(order) == list(range(len(array.shape)))
    return is_order and (fits or 0 in region.shape or region.moved_by is not None)


def _inferred(node: Node, operands: list[Node]) -> tuple[DType | None, Shape, bool]:
    """The dtype and the shape that it should have, and whether the rules of its kind hold."""
    _, dtype, shape, _ = node
    match node.op, operands:
        case ir.Scalar() | ir.Variable(), []:
            return ir.part_dtype(dtype), (), True
        case ir.Input(strides=strides), []:
            return dtype, shape, len(strides) == len(shape)
        case ir.Lazy(), []:
            return dtype, shape, True
        case ir.Iota(), []:
            return INT64, (node.size,), True
        case ir.Elementwise(name), [_, *_]:
            given = tuple(each.dtype for each in operands)
            return _result_dtype(name, dtype, given), _broadcast(operands), True
        case ir.View(index_map), [x]:
            spans = zip(index_maps.reach(shape, index_map), x.shape, strict=True)
            return x.dtype, shape, all(0 <= a < b <= n or not node.size for (a, b), n in spans)
        case ir.Roll(per_axis) | ir.Result(strides=per_axis), [x]:
            return x.dtype, x.shape, len(per_axis) == len(shape)
        case ir.Pack(), [x]:
            return x.dtype, shape, x.size == node.size
        case ir.Address(), [x]:
            return UINT64, (), x.op == ir.Pack(is_table=True)
        case ir.Pairs(), [x]:
            return ir.part_dtype(x.dtype), (*x.shape, 2), x.dtype.kind == "c"
        case ir.Slice(region, order), [x]:
            return x.dtype, region.shape, _is_inside(region, x, order)
        case ir.Update(region, order), [base, value]:
            fits = index_maps.broadcast_shapes(value.shape, region.shape) == region.shape
            return value.dtype, base.shape, fits and _is_inside(region, base, order)
        case ir.Gather(), [table, positions]:
            return table.dtype, positions.shape, positions.dtype == INT64
        case ir.Scatter(how=how) | ir.IndexedWrite(how=how), [*bases, positions, values]:
            fits = positions[1:3] == (INT64, values.shape) and len(bases) <= 1
            if isinstance(node.op, ir.IndexedWrite):  # only integers add up alike in any order
                fits &= len(bases) == node.op.has_base and dtype.kind != "c"
                fits &= how != ir.ScatterOp.ADD or dtype == INT64
            else:
                fits &= how != ir.ScatterOp.ADD or not bases
            fits &= all(each[1:3] == (dtype, shape) for each in bases)
            return dtype if how == ir.ScatterOp.ADD else values.dtype, shape, fits
        case ir.Assemble(order, targets, has_base), _:
            shapes = [shape] * has_base + [each.shape for each in targets]
            fits = [x[1:3] for x in operands] == [(dtype, each) for each in shapes]
            fits &= has_base or sum(each.size for each in operands) == node.size
            return dtype, shape, fits and all(_is_inside(each, node, order) for each in targets)
        case ir.Reduce(axes=axes), [x]:
            kept = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
            kept = [n for a, n in enumerate(kept) if a not in axes or len(shape) == len(kept)]
            return dtype, tuple(kept), set(axes) <= set(range(len(x.shape)))
        case ir.Scan(axis=axis), [x]:
            return dtype, x.shape, 0 <= axis < len(shape)
        case ir.Dot(), [_, _]:
            return dtype, _broadcast(operands)[:-1], True
        case ir.Polynomial(), [x, coefficients]:
            return dtype, x.shape, len(coefficients.shape) == 1
        case ir.FromTables(), [_, *_]:
            are_tables = all(each.op == ir.Pack(is_table=True) for each in operands)
            return dtype, (node.size,), are_tables and dtype.itemsize == 8
        case ir.Call(cufft=None), [_, *_]:
            return dtype, shape, True
        case ir.Call(cufft=(axes, is_inverse, real_length)), [x]:
            signal, spectrum = (node, x) if is_inverse else (x, node)
            length = real_length // 2 + 1 if real_length else signal.shape[-1]
            fits = spectrum.shape == (*signal.shape[:-1], length) and spectrum.dtype.kind == "c"
            fits &= signal.dtype == (
                ir.part_dtype(spectrum.dtype) if real_length else spectrum.dtype
            )
            return dtype, shape, fits and axes <= min(len(shape), 3)
    return dtype, shape, False


def _fault(node: Node, operands: list[Node], removed: Collection[object]) -> str | None:
    is_complex = any(each.dtype.kind == "c" for each in (node, *operands))
    computes = isinstance(node.op, ir.Elementwise) and node.op.name not in PARTS
    if (COMPLEX_ARITHMETIC if is_complex and computes else type(node.op)) in removed:
        return "is of a kind that a rewrite has removed"
    try:
        dtype, shape, holds = _inferred(node, operands)
    except (TypeError, ValueError) as error:
        return f"has operands that do not fit ({error})"
    if dtype is None or dtype != node.dtype:
        return f"should have dtype {dtype}" if dtype else "has no loop for its operands' dtypes"
    if shape != node.shape:
        return f"should have shape {shape}"
    return None if holds else "breaks a rule of its kind"


def verify(nodes: list[Node], removed: Collection[object] = ()) -> None:
    """`removed` are the kinds that it must not hold."""
    for number, node in enumerate(nodes):
        fault: str | None = "comes before an operand"
        if all(0 <= each < number for each in node.operands):
            fault = _fault(node, [nodes[each] for each in node.operands], removed)
        if fault:
            raise AssertionError(f"%{number} {fault}, in\n{show(nodes[: number + 1])}")
