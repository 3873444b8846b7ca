"""Has each thread say where it is in the source, so that a warp's lanes can go in step.

The addresses of instructions would not do, since the compiler moves and copies branches. See
kernels/emulation/runner/steps.h for what becomes of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpunum._module.outline import CLASS_KEYS, OPERATORS, WORD

if TYPE_CHECKING:
    from gpunum._module.outline import Outline

# Unlike an object with a destructor, it may stand in a constexpr function.
CALL = "int gn_caller __attribute__((cleanup(gn_leave_call))) = gn_enter_call();"
ONLY_IN_CODE = {";", "if", "for", "while", "switch"}


class _Marker:
    """Tokens are given by their indices, and `loops` counts those around one in its function."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.words = outline, outline.words

    def _is_directive(self, i: int) -> bool:
        return self.words[i][:1] in ("", "#")

    def _insert(self, i: int, text: str) -> None:
        while self._is_directive(i - 1):
            i -= 1
        token = self.outline.tokens[i - 1]
        token.output += f" {text}"
        if token.unwatched:
            token.unwatched += f" {text}"

    def function(self, brace: int) -> None:
        self._insert(brace + 1, CALL)
        self._block(brace, 0)

    def _block(self, brace: int, loops: int) -> int:
        """This and the following return the token after what they mark."""
        i, end = brace + 1, self.outline.after(brace)
        while (i := self._after_labels(i)) < end - 1:
            i = self._statement(i, loops)
        return end

    def _after_labels(self, i: int) -> int:
        words = self.words
        while True:
            if self._is_directive(i):
                i += 1
            elif words[i] == "case" or (WORD.fullmatch(words[i]) and words[i + 1] == ":"):
                i = words.index(":", i) + 1
            else:
                return i

    def _branch(self, i: int, loops: int, ending: str = "") -> int:
        self._insert(i, "{")
        end = self._statement(self._after_labels(i), loops)
        self._insert(end, ending + "}")
        return end

    def _head(self, i: int) -> int:
        """From a keyword, past its parentheses."""
        return self._functions_within(i, self.outline.after(self.words.index("(", i)))

    def _statement(self, i: int, loops: int) -> int:
        words = self.words
        self._insert(i, f"gn_at_statement({loops}, {i});")
        start = i
        while words[i : i + 2] == ["[", "["]:
            i = self.outline.after(i)
        if words[i] == "{":
            return self._block(i, loops)
        if words[i] in ("if", "switch"):
            end = self._branch(self._head(i), loops)
            return self._branch(end + 1, loops) if words[i] + words[end] == "ifelse" else end
        if words[i] in ("for", "while", "do"):
            next_round = f"gn_at_round({loops});"
            self._insert(start, next_round)
            if words[i] == "do":
                return self._head(self._branch(i + 1, loops + 1, next_round)) + 1
            return self._branch(self._head(i), loops + 1, next_round)
        if words[i] == "continue" and loops:
            self._insert(start, f"gn_at_round({loops - 1});")
        end = self.outline.end_of_statement(i)
        return self._functions_within(i, max(end + (words[end] == ";"), i + 1))

    def _functions_within(self, i: int, stop: int) -> int:
        """Lambdas, and the members of local classes."""
        words, is_class = self.words, False
        while i < stop:
            inside = self.outline.outermost(i + 1, self.outline.after(i))
            if words[i] == "{" and not is_class and any(words[j] in ONLY_IN_CODE for j in inside):
                self.function(i)
                i = self.outline.after(i)
            elif words[i] in OPERATORS and words[i + 1] == "(":
                i = self.outline.after(i + 1)
            else:
                is_class = words[i] in CLASS_KEYS or (is_class and words[i] not in ("{", ")", ";"))
                i += 1
        return stop


def mark_statements(outline: Outline) -> None:
    marker = _Marker(outline)
    for declaration in outline.declarations:
        for body in declaration.bodies:
            marker.function(body.start)
