"""Preprocessed C++ as tokens, divided into declarations and the bodies of functions.

It reads only the user's own files, and knows no more of the grammar than brackets and a few words.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Container, Iterator

MARKER = re.compile(r'^# (\d+) "((?:\\.|[^"\\\n])*)"(.*)\n', re.MULTILINE)
TOKEN = re.compile(
    r"""(?P<space>\s*)(?P<text>^\#.*
    |(?:u8|[uUL])?(?:R"(?P<fence>[^(\s]*)\((?s:.*?)\)(?P=fence)"
                    |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+')\w*
    |\.?\d(?:[eEpP][-+]|'?[\w.])*|[\w$]+|::|->|[-+*/%&|^!=]=|\S)""",
    re.MULTILINE | re.VERBOSE,
)
WORD = re.compile(r"(?!\d)[\w$]+")
ATTRIBUTE_WORDS = {"__attribute__", "__attribute", "alignas"}
# Their parentheses are no list of parameters.
OPERATORS = {*ATTRIBUTE_WORDS, "decltype", "sizeof", "alignof"}
CLASS_KEYS = {"struct", "class", "union", "enum"}


@dataclass
class Token:
    text: str  # as it was read
    output: str  # as it is compiled, with the space before it
    title: str
    line: int
    # If it is all of a header that is not the user's: the file and the line that include it.
    included_at: tuple[str, int] | None = None
    unwatched: str | None = None  # the output without what watches a local


class Declaration(NamedTuple):
    """One that is in a namespace, or in none. The ranges are of tokens."""

    tokens: range
    bodies: list[range]  # a function's or the member functions', with their braces
    namespace: str


def _tokens(text: str, own_files: Container[str]) -> Iterator[Token]:
    _, *parts = MARKER.split(text)
    files: list[str] = []  # those that are being included
    title, line = "", 0
    header: list[str] = []
    for i in range(0, len(parts), 4):
        number, name, flags, code = parts[i : i + 4]
        if "1" in flags:
            files.append(name.rpartition("/")[2])
        elif "2" in flags:
            files.pop()
        if not all(each in own_files for each in files):
            header.append(f'# {number} "{name}"{re.sub(" [12]", "", flags)}\n{code}')
            continue
        title, line = name, int(number)
        if header:
            where = files[-1] if files else "", line - 1
            yield Token("", "".join(header), title, line - 1, where)
            header.clear()
        for found in TOKEN.finditer(code):
            line += found["space"].count("\n")
            if not re.match(r"#\s*pragma\s+(no)?unroll", found["text"]):
                space = " " * bool(found["space"] or not found.start())
                yield Token(found["text"], space + found["text"], title, line)
            line += found["text"].count("\n")


class Outline:
    def __init__(self, text: str, own_files: Container[str]) -> None:
        self.tokens = list(_tokens(text, own_files))
        self.words = [each.text for each in self.tokens]
        self.partner: dict[int, int] = {}  # of each opening bracket
        opened = []
        for i, word in enumerate(self.words):
            if word in ("(", "[", "{"):
                opened.append(i)
            elif word in (")", "]", "}") and opened:
                self.partner[opened.pop()] = i
        self.declarations = list(self._declarations(0, len(self.words), ""))

    def after(self, i: int) -> int:
        """The next token, past any brackets that this one opens."""
        return self.partner.get(i, i) + 1

    def outermost(self, start: int, stop: int) -> Iterator[int]:
        while start < stop:
            yield start
            start = self.after(start)

    def end_of_statement(self, start: int) -> int:
        """Its semicolon, or else the bracket that closes around it."""
        tokens = self.outermost(start, len(self.words))
        return next((i for i in tokens if self.words[i] in (";", ")", "}")), len(self.words) - 1)

    def after_angles(self, start: int) -> int:
        """Past the > that matches this <, or else past the statement."""
        depth, end = 0, self.end_of_statement(start)
        for i in self.outermost(start, end):
            depth += {"<": 1, ">": -1}.get(self.words[i], 0)
            if not depth:
                return i + 1
        return end + 1

    def _declarations(self, start: int, stop: int, namespace: str) -> Iterator[Declaration]:
        words = self.words
        while start < stop:
            if not words[start] or words[start].startswith("#"):
                yield Declaration(range(start, start + 1), [], namespace)
                start += 1
                continue
            tokens = self.outermost(start, stop)
            first = next((i for i in tokens if words[i] in (";", "{")), stop - 1)
            head = words[start:first]
            is_linkage = len(head) == 2 and head[0] == "extern"
            if words[first] == "{" and ("namespace" in head or is_linkage):
                inner = namespace if is_linkage else " ".join([namespace, *head])
                yield from self._declarations(first + 1, self.after(first) - 1, inner)
                start = self.after(first)
            else:
                declaration = self._declaration(start, stop, namespace)
                yield declaration
                start = declaration.tokens.stop

    def _declaration(self, start: int, stop: int, namespace: str) -> Declaration:
        words, bodies = self.words, []
        is_class = has_parameters = has_value = has_initialisers = False
        i = start
        while i < stop and words[i] != ";":
            word, before = words[i], words[i - 1]
            if word == "operator":
                i += 1 + (words[i + 1] != "(")
                while i < stop and words[i] in ("<", ">", "="):
                    i += 1
                continue
            if word == "<" and not has_value and not has_parameters:
                i = min(self.after_angles(i), self.end_of_statement(i))
                continue
            if word == "{" and not has_value:
                is_initialiser = has_initialisers and before not in (")", "}", ".")
                if has_parameters and not is_initialiser:
                    body = range(i, self.after(i))
                    return Declaration(range(start, body.stop), [body], namespace)
                if is_class and not has_parameters:
                    members = self._declarations(i + 1, self.after(i) - 1, namespace)
                    bodies += [body for each in members for body in each.bodies]
            is_class |= word in CLASS_KEYS
            has_value |= word == "="
            has_initialisers |= word == ":" and has_parameters
            has_parameters |= word == "(" and before not in OPERATORS
            i = self.after(i)
        return Declaration(range(start, min(i + 1, stop)), bodies, namespace)

    def replace(self, tokens: range, text: str) -> None:
        for i in tokens:
            self.tokens[i].output = f" {text}" if i == tokens.start else ""

    def source(self, *, numbered: bool = False) -> str:
        """With the user's lines; or numbered, so that an error says which token it is about.

        The file is then "gn:" and the line is the token's index, or, in a header, the file is
        "gn<index>:" and its path.
        """
        parts, last = [], None
        for i, token in enumerate(self.tokens):
            if token.included_at:
                renamed = rf'# \1 "gn{i}:\2"\3\n'
                parts += ["\n", MARKER.sub(renamed, token.output) if numbered else token.output]
                last = None
                continue
            if token.text.startswith("#"):
                parts += ["\n", token.output.lstrip()]
                last = None
                continue
            place = (i, "gn:") if numbered else (token.line, token.title)
            # An operator of several tokens must stay on its line.
            if place != last and (last is None or token.output[:1] not in "<>=&|+-.*:"):
                parts.append('\n# {} "{}"\n'.format(*place))
                last = place
            parts.append(token.output)
        return "".join(parts) + "\n"
