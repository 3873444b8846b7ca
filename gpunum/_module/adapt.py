"""Rewrites the declarations that the emulator needs in another form: shared memory and locals."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

from gpunum._module.outline import ATTRIBUTE_WORDS, CLASS_KEYS, WORD

if TYPE_CHECKING:
    from collections.abc import Iterator

    from gpunum._module.outline import Outline, Token

SHARED = "gn_shared"  # what prelude.h makes of __shared__
# Each worker has its own. The alignment leaves a gap after every variable, which has 48 KiB at
# most. Unless it counts as used, one that nothing writes is taken for a constant zero.
ATTRIBUTES = " __attribute__((aligned(65536), used))"
NO_LOCAL = {SHARED, "static", "extern", "thread_local", "typedef", "using", "template", "operator"}
NO_LOCAL |= {"return", "goto", "delete", "throw", "else", "do", "case", "new", "co_return"}
NO_NAME = {"char", "short", "int", "long", "float", "double", "const", "volatile"}
# Over the letters of _shape: a type; then a declarator's stars, its name and its axes.
TYPE = r"(?:w|:w|wt)+"
DECLARATOR = r"(?:\*w*)*(w)\[*"


def _pieces(outline: Outline, start: int, stop: int) -> Iterator[list[int]]:
    """Between the commas of a declaration. A bracket stands for what it holds, but no attribute."""
    words, has_value = outline.words, False
    piece: list[int] = []
    while start < stop:
        word = words[start]
        if word in ATTRIBUTE_WORDS and not has_value:
            start = outline.after(start + 1)
            continue
        if word == ",":
            yield piece
            piece, has_value = [], False
        else:
            piece.append(start)
        has_value |= word == "="
        # In a value, this may be a comparison. It then hides the later declarators, which is safe.
        is_angle = word == "<" and (not has_value or words[start + 1] != "<")
        start = outline.after_angles(start) if is_angle else outline.after(start)
    yield piece


def _shape(outline: Outline, piece: list[int]) -> str:
    """A letter for each: w for a word, and t for a template's arguments."""

    def letter(i: int) -> str:
        word, words = outline.words[i], outline.words
        if (word == "<" and words[i + 1] != "<") or (word == "(" and words[i - 1] == "decltype"):
            return "t"
        return "w" if WORD.fullmatch(word) else {"::": ":", "*": "*", "[": "["}.get(word, "?")

    return "".join(map(letter, piece))


def _plain_names(outline: Outline, start: int, stop: int) -> list[int]:
    """Of the variables that this statement declares with no initialiser, if it is a declaration."""
    first, *others = _pieces(outline, start, stop)
    found = re.match(f"{TYPE}{DECLARATOR}(?=$|\\?)", _shape(outline, first))
    if not found or outline.words[first[found.start(1)] - 1] in CLASS_KEYS:
        return []
    names = [first[found.start(1)]] * (found.end() == len(first))
    for piece in others:
        if found := re.fullmatch(DECLARATOR, _shape(outline, piece)):
            names.append(piece[found.start(1)])
    return [i for i in names if outline.words[i] not in NO_NAME]


def _start_of_statement(outline: Outline, i: int) -> int:
    words = outline.words
    while i and words[i - 1][:1] not in ("", "#", ";", "{", "}") and words[i - 1] != ":":
        i -= 1
    return i


def _unbounded_types(outline: Outline) -> set[str]:
    text = " ".join(outline.words)
    found = re.findall(r"\btypedef [^;]*?(\w+) \[ \]|\busing (\w+) = [^;]*?\[ \]", text)
    return set(itertools.chain(*found)) - {""}


def _scope(outline: Outline, i: int) -> object:
    declaration = next(each for each in outline.declarations if i in each.tokens)
    around = [j for j in range(declaration.tokens.start, i) if outline.after(j) > i]
    return around[-1] if around else declaration.namespace


def _make_static(outline: Outline, at: int, start: int, end: int) -> None:
    tokens = outline.tokens
    tokens[at].output = " thread_local"
    pieces = list(_pieces(outline, start, end))
    for i in outline.outermost(start, end + 1):
        if outline.words[i] in (",", ";") and not any(p[0] < i < p[-1] for p in pieces if p):
            tokens[i].output = ATTRIBUTES + tokens[i].output


def _make_dynamic(outline: Outline, at: int, start: int, end: int, known: set[object]) -> None:
    """Each name becomes a type's, and then a reference of that type. It may be declared twice."""
    words, tokens = outline.words, outline.tokens
    tokens[at].output = " typedef"
    for piece in _pieces(outline, start, end):
        inner = [i + (words[i] == "(" and words[i - 1] != "decltype") for i in piece]
        name = max(i for i in inner if WORD.fullmatch(words[i]))
        tokens[name].output = f" gn_type_{name}"
        if (key := (_scope(outline, at), words[name])) not in known:
            known.add(key)
            memory = f"*(gn_type_{name} *)gn_dynamic_shared"
            tokens[end].output += f" static auto &{words[name]} = {memory};"


def adapt_shared(outline: Outline) -> None:
    """As on a GPU, an array is dynamic if it is extern and has no size."""
    words, unbounded = outline.words, _unbounded_types(outline)
    known: set[object] = set()
    for at in [i for i, word in enumerate(words) if word == SHARED]:
        start, end = _start_of_statement(outline, at), outline.end_of_statement(at)
        outline.tokens[at].output = ""
        if words[end] != ";":  # on a parameter it means nothing
            continue
        has_no_size = False
        for i in outline.outermost(start, end):
            has_no_size |= words[i : i + 2] == ["[", "]"] or words[i] in unbounded
            if words[i] == "extern":
                outline.replace(range(i, i + 1 + words[i + 1].startswith('"')), "")
            elif words[i] in ATTRIBUTE_WORDS and words[i - 1] not in CLASS_KEYS:
                # The emulator aligns it more than it can ask for.
                outline.replace(range(i, outline.after(i + 1)), "")
        if has_no_size and "extern" in words[start:end]:
            _make_dynamic(outline, at, start, end, known)
        else:
            _make_static(outline, at, start, end)


def _is_assigned_first(outline: Outline, name: str, start: int, stop: int) -> bool:
    """Whether an assignment plainly comes before each use. Such a local can stay in a register."""
    words, i = outline.words, start
    while i < stop:
        if words[i] == "{":
            if not _is_assigned_first(outline, name, i + 1, outline.after(i) - 1):
                return False
            i = outline.after(i)
        elif words[i] == name and words[i - 1] not in (".", "->"):
            before = i - 3 if words[i - 2 : i] == ["for", "("] else i - 1
            value = words[i + 2 : outline.end_of_statement(i)]
            return words[i + 1] == "=" and words[before] in (";", "{", "}") and name not in value
        else:
            i += 1
    return True


def _watches(outline: Outline, start: int, stop: int) -> Iterator[tuple[int, str]]:
    """For the statement at `start`, in a scope up to `stop`: tokens, and what goes after each."""
    words = outline.words
    is_loop = words[start : start + 2] == ["for", "("]
    first = start + 2 * is_loop
    end = outline.end_of_statement(first)
    if words[end] != ";" or NO_LOCAL.intersection(words[first:end]):
        return
    for i in _plain_names(outline, first, end):
        name = words[i]
        if name in words[i + 1 : end] or _is_assigned_first(outline, name, end + 1, stop):
            continue
        watch = f' const gn_emulation::Watch<decltype({name})> gn_watch_{i}{{{name}, "{name}"}}'
        if is_loop:
            yield end, f"{watch}) default: for (;"
            return
        yield end, f"{watch};"


def _amend(token: Token, output: str) -> None:
    token.unwatched, token.output = token.unwatched or token.output, output


def _watch_scope(outline: Outline, brace: int, may_jump_in: bool) -> None:
    words, stop = outline.words, outline.after(brace) - 1
    head = ""  # of the statement
    for i in outline.outermost(brace + 1, stop):
        if words[i - 1][:1] in ("{", "}", ";", "#") and WORD.fullmatch(words[i]):
            head = words[i]
            for end, text in () if may_jump_in else _watches(outline, i, stop):
                _amend(outline.tokens[end], outline.tokens[end].output + text)
                if head == "for":
                    _amend(outline.tokens[i], " switch")
        if words[i] == "{" and head not in {*CLASS_KEYS, "typedef", "static", SHARED}:
            labels = {words[j] for j in outline.outermost(i + 1, outline.after(i) - 1)}
            _watch_scope(outline, i, bool(labels & {"case", "default"}))


def watch_locals(outline: Outline) -> None:
    """Has the emulator told of each local that is declared without a value."""
    for declaration in outline.declarations:
        for body in declaration.bodies:
            # No jump may pass a variable that has a constructor, and no constant may need one.
            head = outline.words[_start_of_statement(outline, body.start) : body.start]
            if "goto" not in outline.words[body.start : body.stop] and "constexpr" not in head:
                _watch_scope(outline, body.start, False)
