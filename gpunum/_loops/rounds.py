"""One loop in C: the variables that its rounds carry, its ways out, and its quick copy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from gpunum._loops import arrays, forms, independence, numbers
from gpunum._loops.code import Block, Ended, Exit, Hoisting
from gpunum._loops.plans import Plan, Survey
from gpunum._loops.values import KEPT, NONE, UNBOUNDED, Items, Number, Place, Value, arrays_in

if TYPE_CHECKING:
    from gpunum._loops.accesses import Footprint
    from gpunum._loops.code import Code, Key, Scope
    from gpunum._loops.places import Places

CHUNK = 4096  # rounds of a quick copy, between two polls
FEW_ROUNDS = 16
FAR_FROM_OVERFLOW = 1 << 62  # for a counter, which a chunk of small steps cannot take past it
LONGEST_COPY = 120  # operations
_BURN = "batch->burnt += GN_FUEL - fuel;"
Body = Callable[[Number], None]


class Rounds:
    def __init__(self, code: Code, key: Scope) -> None:
        self._code, self._key, self._name = code, key, f"loop{code.count()}"
        self._carried = code.findings.carried.setdefault(key, {})
        self._plan = code.findings.plans.get(key, Plan())
        self._head: dict[Key, Value] = {}
        self._finished: list[Exit] = []
        self._broken: list[Exit] = []
        self._next = ""
        self._counter = ""
        self._first_variable = 0
        """Those before it are the same in every round."""
        self.repeats = self._leads_on = False
        self.can_be_left = False
        """Before its items end."""

    def _forget_dead(self) -> None:
        variables = self._code.variables
        self._code.variables = variables | dict.fromkeys(self._plan.dead & variables.keys(), KEPT)

    def _widen(self, key: Key, type_: forms.Type) -> None:
        before = self._carried.get(key, ())
        self._carried[key] = forms.join(before, type_)
        self._code.findings.have_grown |= self._carried[key] != before

    def expect_changes_by(self, inner: Rounds) -> None:
        """It would otherwise take a pass for each level of a nest to find them."""
        for key in [each for each in inner._carried if each not in self._carried]:
            self._carried[key], self._code.findings.have_grown = (), True

    def _enter(self) -> None:
        code, pairs = self._code, []
        self._forget_dead()
        self._first_variable = len(code.declarations)
        for key in self._carried:
            first = code.variables.get(key, KEPT)
            self._widen(key, forms.type_of(first))
            code.variables[key] = forms.instance(self._carried[key], code.new)
            pairs.append((code.variables[key], first))
        code.move(code.out, pairs)

    def _carry(self) -> None:
        """To the head's variables."""
        code, pairs = self._code, []
        self._forget_dead()
        for key, value in code.variables.items():
            if value != self._head.get(key, KEPT):
                self._widen(key, forms.type_of(value))
                pairs.append((self._head.get(key, KEPT), value))
        counters = code.hoisting.counters if code.hoisting else ()
        for head, value in pairs:
            name = getattr(head, "counts", "")
            if (
                name in counters
                and isinstance(value, Number)
                and value.kind is int
                and value.counts != name
            ):
                numbers.within(code, value, FAR_FROM_OVERFLOW, "a long integer")
        code.move(code.out, pairs)

    def _jump(self, exits: list[Exit], label: str) -> NoReturn:
        self._forget_dead()
        exits.append(self._code.exit(NONE, f"{self._name}_{label}"))
        raise Ended

    def finish(self) -> NoReturn:
        jumps = self._code.jumps
        try:
            self._jump(self._finished, "finished")
        finally:
            self._code.jumps = jumps

    def break_(self) -> NoReturn:
        self.can_be_left = True
        self._jump(self._broken, "broken")

    def continue_(self) -> NoReturn:
        self._carry()
        self._code.out.append(f"goto {self._next};")
        self.repeats = True
        raise Ended

    def _round(self, body: Body, index: Number, label: str) -> None:
        code, self._next = self._code, f"{self._name}_{label}"
        code.variables = dict(self._head)
        with code.inside("{", f"}} {self._next}:;"), code.until_ended():
            body(index)
            self.continue_()

    def _poll(self, operations: str) -> str:
        if teams := self._code.teams:
            return f"if (!{teams.now.name}.goes_on({operations})) {self._code.refusal('Ctrl-C')}"
        poll = f"if (!batch->poll(batch)) goto refuse0; {_BURN} fuel = GN_FUEL;"
        return f"if (__builtin_expect((fuel -= {operations}) < 0, 0)) {{ {poll} }}"

    def _at_head(self) -> None:
        pass

    def _most_rounds(self, length: Number) -> str:
        return length.text

    def _with_quick_copy(self, body: Body, index: Number, before: Block) -> None:
        """The plain copy has been written, after `before`."""
        code, outer, hoisting = (
            self._code,
            self._code.out,
            Hoisting(self._first_variable, self._counter, self._code.fixed),
        )
        for key, each in self._head.items():
            if isinstance(each, Number) and each.counts in code.counters and key in self._carried:
                hoisting.counters.add(each.text)
                hoisting.conditions[f"magnitude({each.text} / 2) <= {FAR_FROM_OVERFLOW // 2}L"] = (
                    None
                )
        scope, code.out, code.hoisting = code.scope, [], hoisting
        try:
            with code.inside("do {", f"}} while (++{self._counter} < last); continue;"):
                self._round(body, index, "quick")
            quick = code.out
        finally:
            code.out, code.hoisting, code.scope = outer, None, scope
        conditions = " && ".join(f"({each})" for each in hoisting.conditions)
        code.out = saves = Block()
        for save in hoisting.saves:
            code.require(save, arrays.MEMORY)
        code.out = outer
        if hoisting.conditions:
            before += [
                hoisting.before,
                f"if (__builtin_expect({conditions}, 1)) {{",
                saves,
                quick,
                "}",
            ]

    @contextmanager
    def _surveyed(self, length: Number | None, body: Block, first: str) -> Iterator[Footprint]:
        """Around a kernel's loop, which puts its source in that block."""
        code, accesses = self._code, self._code.accesses
        kept = [value for key, value in self._head.items() if key not in self._carried]
        footprint = accesses.enter(self._first_variable, [*kept, *code.held])
        code.forget_addresses()
        code.out.append(entry := Block())
        refusal = code.refusal("arrays that overlap")
        uses, touched, found = accesses.uses.copy(), accesses.touched_objects, None
        code.flow.loops.append(self._key)
        try:
            yield footprint
            is_long = length and (length.constant is None or length.constant > FEW_ROUNDS)
            is_plain = self.repeats and not self.can_be_left and touched == accesses.touched_objects
            with suppress(independence.Dependent):
                if length and is_long and is_plain:
                    found = independence.conditions_for(code, body, first, length.text)
        finally:
            code.flow.loops.pop()
            accesses.leave()
        survey = Survey(frozenset(code.flow.loops), accesses.uses.since(uses), found is not None)
        code.flow.surveys[self._key] = survey
        if found and footprint.is_shared:
            independence.add_checks(
                footprint, [*found.checks, *((entry, refusal, x) for x in found.apart)]
            )
            for each in found.deferred:
                entry += [
                    f"{(before := code.new('_Bool'))} = {each.defers};",
                    f"{each.defers} = 1;",
                ]
                code.out.append(f"{each.defers} = {before};")

    def write(self, items: Items | None, body: Body, weight: int) -> None:
        code = self._code
        length = items.length() if items and items.is_fixed else None
        self._enter()
        for key in self._carried:
            if isinstance(each := code.variables[key], Number) and each.kind is int:
                code.variables[key] = replace(each, counts=each.text)
        self._head = code.variables
        self._counter = self._new_counter()
        if not code.teams:
            self._write_rounds(items, length, body, weight)
            return
        team, is_short = code.teams.now, length and (length.constant or 1 << 62) <= FEW_ROUNDS
        divisions, source = team.divisions, Block()
        with self._surveyed(length, source, "0L") as footprint, code.inside("{") as block:
            footprint.begin(self._counter)
            source.append(block)
            self._write_rounds(items, length, body, weight)
        if self._key and not is_short:
            team.loops.append(team.divisions - divisions)

    def _write_rounds(
        self, items: Items | None, length: Number | None, body: Body, weight: int
    ) -> None:
        code, counter, jumps = self._code, self._counter, self._code.jumps
        index = Number(int, counter, length.bound if length else UNBOUNDED >> 3)
        steps, loops = code.array_steps, code.inner_loops
        with code.inside("for (;;) {"):
            if items:
                with (
                    code.inside(f"if ({counter} >= {(length or items.length()).text}) {{"),
                    code.until_ended(),
                ):
                    self.finish()
            self._at_head()
            code.out.append(before := Block())
            self._round(body, index, "next")
            is_innermost = (steps, loops) == (code.array_steps, code.inner_loops)
            is_short = length and length.constant is not None and length.constant <= FEW_ROUNDS
            is_copied = self.repeats and weight <= LONGEST_COPY and not code.teams
            if length and is_innermost and not is_short and is_copied:
                most = self._most_rounds(length)
                before.append(
                    f"last = {most} - {counter} > {CHUNK} ? {counter} + {CHUNK} : {most};"
                )
                before.append(self._poll(f"(last - {counter}) * {weight}"))
                self._with_quick_copy(body, index, before)
                before.append("do {")
                code.out.append(f"}} while (++{counter} < last);")
            else:
                before.append("" if is_short and is_innermost else self._poll(str(weight)))
                code.out.append(f"{counter}++;")
        code.inner_loops += 1
        self._leads_on = self.repeats or code.jumps > jumps

    def _new_counter(self) -> str:
        return self._code.load("long", "0")

    def leave(self, otherwise: Callable[[], Value]) -> Value:
        """After the loop, with its `else`."""
        code, exits = self._code, list(self._broken)
        with (
            code.inside(f"{self._name}_finished: {{", f"}} {self._name}_broken:;"),
            code.until_ended(),
        ):
            if not self._leads_on:  # no round of it can run here
                code.line = code.last_refusal.line
                code.refuse(code.last_refusal.construct)
                raise Ended
            code.merge(self._finished)
            exits.append(code.exit(otherwise()))
        return code.merge(exits)


class Outermost(Rounds):
    """Its variables come from the variant's words, and go back there however it ends."""

    def __init__(self, code: Code, places: Places) -> None:
        super().__init__(code, ())
        self._places = places
        self._words: dict[Key, int] = {}

    def take_variables(self) -> None:
        code = self._code
        self._first_variable = len(code.declarations)
        for key in self._carried:
            assert isinstance(key, Place)
            self._widen(key, self._places.first_type(key))
            self._words[key] = self._places.carry(key, self._carried[key])
            code.variables[key] = code.from_words(self._carried[key], "words", self._words[key])

    def _enter(self) -> None:
        pass

    def _new_counter(self) -> str:
        code = self._code
        code.early |= code.fixed
        counter = code.load("long", "batch->round")
        if not code.teams:
            code.accesses.enter(0).begin(counter, "is_task")
        return counter

    def total(self, key: Key, kind: type) -> str | None:
        """The address that a task's additions go to, while the variable has that type."""
        word = forms.word_of(self._carried.get(key, ()), kind)
        return f"batch->totals + {self._words[key] + word}" if word and key in self._words else None

    def _most_rounds(self, length: Number) -> str:
        return f"(batch->stop < {length.text} ? batch->stop : {length.text})"

    def _at_head(self) -> None:
        pauses = f"{self._counter} >= batch->stop"
        pauses += " || batch->appended > GN_APPENDED_WORDS / 2" * bool(self._code.teams)
        self._code.out.append(f"if ({pauses}) {{ ending = GN_PAUSED; goto end; }}")

    def around(self, length: Number, divided: Callable[[], None]) -> None:
        """In place of `write`, for a kernel whose teams take the rounds."""
        code = self._code
        self._head, self._counter, self.repeats = code.variables, self._new_counter(), True
        divided()
        code.out.append(f"{self._counter} = gn_min(batch->stop, {length.text});")
        with code.until_ended():
            self._end(f"{self._counter} < {length.text} ? GN_PAUSED : GN_FINISHED")

    def _end(self, ending: str) -> NoReturn:
        self._carry()
        self._code.out.append(f"ending = {ending}; goto end;")
        raise Ended

    def finish(self) -> NoReturn:
        self._end("GN_FINISHED")

    def break_(self) -> NoReturn:
        self.can_be_left = True
        self._end("GN_BROKE")

    def return_(self) -> NoReturn:
        self._code.jumps += 1
        self._end("GN_RETURNED")

    def _carry(self) -> None:
        code = self._code
        code.variables = {key: x for key, x in code.variables.items() if isinstance(key, Place)}
        live = [
            code.variables.get(key, KEPT)
            for key, is_certain in code.findings.read.items()
            if is_certain
        ]
        lengths = {each.text for x in live for array in arrays_in(x) for each in array.shape}
        code.shapes_change |= any(each.shape[0].text in lengths for each in code.of_masks)
        super()._carry()

    def give_variables(self) -> None:
        code = self._code
        with code.inside("end: if (left) {" if code.teams else "end: {"):
            for key, word in self._words.items():
                code.to_words(self._head[key], "left" if code.teams else "words", word)
        for array in (each for key in self._words for each in arrays_in(self._head[key])):
            if code.teams:
                code.teams.share(array)
        code.out.append(
            f"batch->round = {self._counter}; {_BURN * (not code.teams)} return ending;"
        )
        for number in code.reasons.values():
            code.out.append(
                f"refuse{number}: batch->round = {self._counter}; return GN_REFUSED + {number};"
            )
