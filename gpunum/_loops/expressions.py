"""Translates expressions: names, attributes, subscripts, operators and calls."""

from __future__ import annotations

import ast
import builtins
import inspect
import types
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpunum._core import C
from gpunum._loops import arrays, comprehensions, draws, functions, indexing, numbers, rules, ufuncs
from gpunum._loops.places import MISSING, Places, class_attribute
from gpunum._loops.sequences import Sequences
from gpunum._loops.values import (
    NONE,
    Constant,
    Elements,
    Lazy,
    Method,
    Number,
    Operand,
    Place,
    Slice,
    Thing,
    Tuple,
    Uncompiled,
    Value,
    described,
    truth,
    whole,
)

if TYPE_CHECKING:
    from gpunum._loops.code import Code, Exit, Key, Scope

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift"},
    **{ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_CONSTRUCTS = {
    **dict.fromkeys(["ListComp", "SetComp", "DictComp", "GeneratorExp"], "a comprehension"),
    **{"JoinedStr": "an f-string", "Dict": "a new dict", "Set": "a set", "Starred": "a star"},
    **{"FunctionDef": "a definition", "ImportFrom": "an import", "Delete": "`del`"},
}
_OWN_DICTS = (types.GetSetDescriptorType, types.MemberDescriptorType)
_FIELD = type(vars(Place)["way"])  # of a named tuple


def construct(node: ast.AST) -> str:
    return _CONSTRUCTS.get(type(node).__name__, f"`{type(node).__name__.lower()}`")


@dataclass
class Frame:
    """Of the function whose source is being translated."""

    key_of: Callable[[str], Key | None]
    """None for a global."""
    globals: Callable[[], Thing]
    file: str | None
    """None if its lines are not the user's."""
    private: str
    scope: Scope = ()
    returns: list[Exit] = field(default_factory=list)
    label: str = ""

    def mangled(self, name: str) -> str:
        is_private = self.private and name.startswith("__") and not name.endswith("__")
        return f"_{self.private}{name}" if is_private else name


class Expressions(ABC):
    def __init__(self, code: Code, places: Places, frame: Frame) -> None:
        self.code, self.places, self.frame = code, places, frame
        self.sequences = Sequences(code, places)

    @abstractmethod
    def inline(
        self, function: Thing, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value:
        """For a call of a function that is written in Python."""

    @abstractmethod
    def reduced(self, function: object, node: Any) -> Value:
        """For a comprehension that is the function's one argument."""

    def at_line(self, node: ast.expr | ast.stmt) -> None:
        if self.frame.file:
            self.code.line = self.code.line._replace(file=self.frame.file, number=node.lineno)

    def value_of(self, node: ast.expr) -> Value:
        if not (method := getattr(self, f"_{type(node).__name__}", None)):
            raise Uncompiled(construct(node))
        made: Value = method(node)
        return made

    def operands(self, nodes: Sequence[ast.expr | None]) -> list[Value]:
        """An array that is not yet computed must not see what a later operand writes."""
        code, found, first = self.code, [], len(self.code.pending)
        try:
            for node in nodes:
                value = self.value_of(node) if node else NONE
                if isinstance(value, Lazy) and id(node) in code.findings.stored:
                    value = code.stored(value)
                if isinstance(value, Lazy):
                    code.pending.append((id(node), value))
                found.append(value)
        finally:
            del code.pending[first:]
        return found

    # Names and attributes.

    def key_of(self, name: str) -> Key:
        name = self.frame.mangled(name)
        return self.frame.key_of(name) or self.places.item(self.frame.globals(), name)

    def _Constant(self, node: ast.Constant) -> Value:
        return numbers.constant(node.value)

    def _Name(self, node: ast.Name) -> Value:
        key, places = self.key_of(node.id), self.places
        is_global = isinstance(key, Place) and key.way == C.GNLP_ITEM
        if is_global and key not in self.code.variables and places.samples[key] is MISSING:  # type: ignore[index]
            places.expect(key)  # type: ignore[arg-type]
            key = Place(C.GNLP_ITEM, places.of_constant(vars(builtins)), node.id)
        return places.read(key)

    def _of_class(self, kind: type, name: str) -> tuple[Place, Any]:
        place = Place(C.GNLP_CLASS_ATTRIBUTE, self.places.of_constant(kind), name)
        return place, self.places.samples[place]

    def attribute_place(self, holder: Value, name: str, method: str) -> Place:
        """Of a module, or of an instance that keeps it in its dict or in a slot."""
        places = self.places
        if isinstance(holder, Constant) and type(holder.object) is types.ModuleType:
            return Place(C.GNLP_ITEM, places.of_constant(vars(holder.object)), name)
        if not isinstance(holder, Thing):
            raise Uncompiled(f"the attribute {name} of {described(holder)}")
        kind = type(holder.sample)
        is_plain = any(
            class_attribute(kind, method) is vars(x).get(method)
            for x in (object, types.SimpleNamespace)
        )
        place, found = self._of_class(kind, name)
        is_slot = type(found) is types.MemberDescriptorType
        is_own = (
            hasattr(type(found), "__set__")
            or type(class_attribute(kind, "__dict__")) not in _OWN_DICTS
        )
        if not is_plain or (is_own and not is_slot):
            raise Uncompiled(f"the attribute {name} of {described(holder)}")
        if is_slot or found is MISSING:
            places.expect(place)
        return (
            places.attribute(holder, name)
            if is_slot
            else places.item(places.thing(places.attribute(holder, "__dict__")), name)
        )

    def _of_instance(self, holder: Thing, name: str) -> Value:
        places, kind = self.places, type(holder.sample)
        if kind is list or draws.is_generator(holder.sample):
            return Method(name, holder)
        place, found = self._of_class(kind, name)
        is_plain = class_attribute(kind, "__getattribute__") is object.__getattribute__
        if type(found) is property and is_plain:
            return self.call(
                places.first(places.attribute(places.thing(place), "fget")), [holder], {}
            )
        is_shared = found is not MISSING and not hasattr(type(found), "__set__")
        if not (is_shared and is_plain and class_attribute(kind, "__dict__") is MISSING):
            own = self.attribute_place(holder, name, "__getattribute__")
            if not is_shared or own in self.code.variables or places.samples[own] is not MISSING:
                return places.read(own)
            places.expect(own)
        return self._from_class(place, holder)

    def _from_class(self, place: Place, receiver: Value | None) -> Value:
        places, found = self.places, self.places.samples[place]
        if type(found) is staticmethod:
            return places.first(places.attribute(places.thing(place), "__func__"))
        if type(found) is types.FunctionType and receiver:
            return Method(places.first(place), receiver)
        if hasattr(type(found), "__get__") and type(found) is not types.FunctionType:
            raise Uncompiled(f"the attribute {place.key} of a class")
        return places.read(place)

    def _of_array(self, holder: Operand, name: str) -> Value:
        code = self.code
        if name in ("real", "imag"):
            return functions.part(name, self, holder)
        if isinstance(holder, Number):
            if name == "conjugate" and holder.dtype.kind == "c":
                return Method(name, holder)
            raise Uncompiled(f"the attribute {name} of a number")
        if name in ("shape", "size", "ndim", "dtype"):
            shape = arrays.stored(code, holder).shape
            known = {
                "shape": Tuple(shape),
                "ndim": whole(len(shape)),
                "dtype": Constant(holder.dtype),
            }
            return known.get(name) or arrays.size_of(code, shape)  # type: ignore[return-value]
        return functions.transpose(self, holder) if name == "T" else Method(name, holder)

    def attribute(self, holder: Value, name: str) -> Value:
        if isinstance(holder, Operand):
            return self._of_array(holder, name)
        if isinstance(holder, Thing):
            return self._of_instance(holder, name)
        if isinstance(holder, Tuple) and type(class_attribute(holder.kind, name)) is _FIELD:
            return holder.items[list(class_attribute(holder.kind, "_fields")).index(name)]
        if isinstance(holder, Constant) and type(holder.object) is np.ufunc:
            return Method(name, holder)
        if (
            isinstance(holder, Constant)
            and type(holder.object) is type
            and class_attribute(type, name) is MISSING
        ):
            return self._from_class(self._of_class(holder.object, name)[0], None)
        return self.places.read(self.attribute_place(holder, name, "__getattribute__"))

    def _Attribute(self, node: ast.Attribute) -> Value:
        name = self.frame.mangled(node.attr)
        made: Value = self.code.each(lambda x: self.attribute(x, name), self.value_of(node.value))
        return made

    # Subscripts.

    def _Slice(self, node: ast.Slice) -> Value:
        return Slice(*self.operands([node.lower, node.upper, node.step]))

    def _Tuple(self, node: ast.Tuple | ast.List) -> Value:
        items = map(self.code.stored, self.operands(node.elts))
        return Tuple(tuple(items), tuple if type(node) is ast.Tuple else list)

    _List = _Tuple

    def item_place(self, holder: Value, key: Value) -> Place | None:
        """In a dict."""
        if not isinstance(holder, Thing) or type(holder.sample) is not dict:
            return None
        known = key.object if isinstance(key, Constant) else getattr(key, "constant", None)
        if type(known) not in (str, int):
            raise Uncompiled("a key of a dict that varies")
        return self.places.item(holder, known)

    def item(self, holder: Value, key: Value) -> Value:
        if isinstance(holder, Elements):
            return indexing.get(
                self.code, arrays.stored(self.code, holder), self.sequences.as_tuple(key)
            )
        place = self.item_place(holder, key)
        return self.places.read(place) if place else self.sequences.get(holder, key)

    def _Subscript(self, node: ast.Subscript) -> Value:
        made: Value = self.code.each(self.item, *self.operands([node.value, node.slice]))
        return made

    # Operators.

    def truth_of(self, value: Value) -> Number:
        def one(each: Value) -> Number:
            if isinstance(each, Number):
                return numbers.is_true(self.code, each)
            if each == NONE or isinstance(each, Tuple):
                return truth(bool(getattr(each, "items", None)))
            if isinstance(each, Thing) and type(each.sample) is list:
                return numbers.is_true(self.code, self.sequences.length_of(each))
            raise Uncompiled(f"a test of {described(each)}")

        made: Number = self.code.each(one, value)
        return made

    def test(self, node: ast.expr) -> Number:
        if type(node) is ast.BoolOp:
            return self.truth_of(self._chain(node.values, type(node.op) is ast.And, self.test))
        return self.truth_of(self.value_of(node))

    def binary(self, name: str, a: Value, b: Value) -> Value:
        if name == "matmul" and (isinstance(a, Elements) or isinstance(b, Elements)):
            return functions.product(np.matmul, self, a, b)
        if isinstance(a, Constant) or isinstance(b, Constant):
            known = [each.object for each in (a, b) if isinstance(each, Constant)]
            if name in ("eq", "ne") and [type(each) for each in known] == [str, str]:
                return truth((a == b) == (name == "eq"))
        if isinstance(a, Elements) or isinstance(b, Elements):
            a, b = self.sequences.as_tuple(a), self.sequences.as_tuple(b)
        return ufuncs.binary(self.code, name, a, b)

    def _BinOp(self, node: ast.BinOp) -> Value:
        operate = partial(self.binary, OPERATORS[type(node.op)])
        made: Value = self.code.each(operate, *self.operands([node.left, node.right]))
        return made

    def negated(self, test: Number) -> Number:
        is_known = test.constant is not None
        return (
            truth(not test.constant) if is_known else numbers.make(self.code, bool, f"!{test.text}")
        )

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if type(node.op) is ast.Not:
            return self.negated(self.test(node.operand))
        operate = partial(ufuncs.unary, self.code, OPERATORS[type(node.op)])
        made: Value = self.code.each(operate, self.value_of(node.operand))
        return made

    def _chain(self, parts: Sequence[Any], is_and: bool, value_of: Callable[[Any], Value]) -> Value:
        first = value_of(parts[0])
        if len(parts) == 1:
            return first
        cases = (lambda: self._chain(parts[1:], is_and, value_of)), lambda: first
        return self.code.select(self.truth_of(first), *(cases if is_and else cases[::-1]))

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        return self._chain(node.values, type(node.op) is ast.And, self.value_of)

    def _IfExp(self, node: ast.IfExp) -> Value:
        return self.code.select(
            self.test(node.test),
            lambda: self.value_of(node.body),
            lambda: self.value_of(node.orelse),
        )

    def _compare(self, op: ast.cmpop, a: Value, b: Value) -> Value:
        if type(op) in (ast.Eq, ast.NotEq) and isinstance(a, Tuple) and isinstance(b, Tuple):
            is_equal = self.truth_of(self._is_item(a, b))
            return is_equal if type(op) is ast.Eq else self.negated(is_equal)
        if type(op) in OPERATORS:
            return self.binary(OPERATORS[type(op)], a, b)
        if type(op) in (ast.Is, ast.IsNot) and isinstance(a, Thing) and isinstance(b, Thing):
            sign = "==" if type(op) is ast.Is else "!="
            return Number(
                bool,
                self.code.load(
                    "_Bool", f" {sign} ".join(self.places.address(x.place, False) for x in (a, b))
                ),
            )
        if type(op) in (ast.Is, ast.IsNot) and NONE in (a, b):
            return truth((a == b) == (type(op) is ast.Is))
        if type(op) in (ast.In, ast.NotIn) and isinstance(b, Tuple) and b.items:
            found = self._chain(b.items, False, partial(self.code.each, self._is_item, a))
            return found if type(op) is ast.In else self.negated(self.truth_of(found))
        raise Uncompiled(f"`{'is' if type(op) in (ast.Is, ast.IsNot) else 'in'}` on {described(b)}")

    def _is_item(self, a: Value, b: Value) -> Value:
        """As a container compares its items, which may find a NaN by its identity."""
        if isinstance(a, Tuple) and isinstance(b, Tuple):
            pairs = list(zip(a.items, b.items, strict=False))
            if (a.kind is list) != (b.kind is list) or len(a.items) != len(b.items) or not pairs:
                raise Uncompiled("a comparison of unlike tuples")
            return self._chain(pairs, True, lambda pair: self.code.each(self._is_item, *pair))
        if isinstance(a, Number) and a.dtype.kind in "fc":
            self.code.check(f"{a.text} == {a.text}", "a NaN that is sought")
        if isinstance(a, Elements):
            raise Uncompiled("an array that is sought")
        return self.truth_of(self.binary("eq", a, b))

    def _Compare(self, node: ast.Compare) -> Value:
        operands = self.operands([node.left, node.comparators[0]])

        def link(number: int) -> Value:
            operands[number + 1 :] = (
                operands[1:2] if not number else [self.value_of(node.comparators[number])]
            )
            made: Value = self.code.each(
                partial(self._compare, node.ops[number]), *operands[number:]
            )
            return made

        return self._chain(range(len(node.ops)), True, link)

    # Calls.

    def _call_method(
        self, method: Method, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value:
        code, name, receiver = self.code, method.function, method.receiver
        if not isinstance(name, str):
            return self.call(name, [receiver, *arguments], keywords)
        if isinstance(receiver, Thing) and draws.is_generator(receiver.sample):

            def draw(*given: Value) -> Value:
                own = [*map(self.sequences.as_tuple, given[: len(arguments)])]
                return draws.draw(
                    code,
                    self.places,
                    receiver,
                    name,
                    own,
                    dict(zip(keywords, given[len(own) :], strict=True)),
                )

            made: Value = code.each(draw, *arguments, *keywords.values())
            return made
        if (
            isinstance(receiver, Thing)
            and name == "append"
            and len(arguments) == 1
            and not keywords
        ):
            return self.sequences.append(receiver, arguments[0])
        if isinstance(receiver, Constant) and name == "outer":
            return rules.by_rule(
                partial(functions.outer, receiver.object), self, name, arguments, keywords
            )
        if isinstance(receiver, Number) and not arguments and not keywords:
            return numbers.make(code, receiver.kind, f"~{receiver.text}")
        if isinstance(receiver, Elements) and (function := functions.method(name)):
            return rules.call(self, function, [receiver, *arguments], keywords)
        raise Uncompiled(f"the method {name}")

    def _unbound(self, callee: Thing) -> Value:
        places, sample = self.places, callee.sample
        if type(sample) in (types.MethodType, types.BuiltinMethodType) or draws.is_generator(
            getattr(sample, "__self__", None) if type(sample).__module__[:7] == "_cython" else None
        ):
            receiver = places.first(places.attribute(callee, "__self__"))
            if isinstance(receiver, Thing) and (
                type(receiver.sample) is list or draws.is_generator(receiver.sample)
            ):
                return Method(places.expect(places.attribute(callee, "__name__")), receiver)
            if type(sample) is types.MethodType:
                return Method(places.first(places.attribute(callee, "__func__")), receiver)
        place, found = self._of_class(type(sample), "__call__")
        if type(found) is types.FunctionType:
            return self._from_class(place, callee)
        name = sample.__name__ if inspect.isroutine(sample) else described(callee)
        raise Uncompiled(f"a call of {name}")

    def call(
        self, callee: Value, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value:
        if isinstance(callee, Method):
            return self._call_method(callee, arguments, keywords)
        if isinstance(callee, Constant):
            return rules.call(self, callee.object, arguments, keywords)
        if not isinstance(callee, Thing):
            raise Uncompiled(f"a call of {described(callee)}")
        if type(callee.sample) is types.FunctionType:
            return self.inline(callee, arguments, keywords)
        return self.call(self._unbound(callee), arguments, keywords)

    def _Call(self, node: ast.Call) -> Value:
        code, names = self.code, [each.arg for each in node.keywords]
        if None in names:
            raise Uncompiled("a call with **")
        method = node.func if type(node.func) is ast.Attribute else None
        first = self.value_of(method.value if method else node.func)

        def with_callee(callee: Value) -> Value:
            callee = self.attribute(callee, self.frame.mangled(method.attr)) if method else callee
            if (
                isinstance(callee, Method)
                and isinstance(callee.receiver, Lazy)
                and any(type(x) is ast.Call for a in node.args for x in ast.walk(a))
            ):
                callee = Method(callee.function, code.stored(callee.receiver))
            known = callee.object if isinstance(callee, Constant) else None
            if len(node.args) == 1 and not names and comprehensions.takes(known, node.args[0]):
                return self.reduced(known, node.args[0])
            plain = [x.value if type(x) is ast.Starred else x for x in node.args]
            given = self.operands([*plain, *(each.value for each in node.keywords)])
            arguments: list[Value] = []
            for each, value in zip(node.args, given, strict=False):
                if type(each) is ast.Starred and not isinstance(value, Tuple):
                    raise Uncompiled(f"a star before {described(value)}")
                arguments += value.items if type(each) is ast.Starred else [value]  # type: ignore[union-attr]
            self.at_line(node)
            scope, code.scope = code.scope, (*code.scope, id(node))
            try:
                return self.call(
                    callee, arguments, dict(zip(map(str, names), given[len(plain) :], strict=True))
                )
            finally:
                code.scope = scope

        made: Value = code.each(with_callee, first)
        return made
