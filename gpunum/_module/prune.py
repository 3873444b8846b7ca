"""Takes out what the host's compiler refuses, so that the rest of the file can be emulated.

A function keeps its declaration, and raises the compiler's errors if a kernel does call it.
"""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

from gpunum._module.outline import WORD
from gpunum._module.source import first_errors

if TYPE_CHECKING:
    from gpunum._module.outline import Outline

# These read the log of a numbered source. A place is a token, or a line of the header that one is.
PLACE = re.compile(r"\bgn(?::+(?P<own>\d+)(?::\d+)?|(?P<header>\d+):)")
ERROR = re.compile(r"^gn.*?: (?:fatal )?error: .*(?:\n.*: note: .*)*", re.MULTILINE)
# g++ names the outermost instantiation before the error, and clang++ last after it.
INSTANTIATION = re.compile(
    r"^gn.* required from here$|^gn.*requested here$(?!\n.*requested here$)", re.MULTILINE
)
CONFLICT = re.compile(
    r"error: .*(redeclared|redefinition|conflicting|ambiguating|differ only|different language"
    r"|exception specif|follows non-static|later 'static').*\n.*gn\d+:"
)
LAUNCH = "error: it launches a kernel, which cannot be emulated"


def _token(diagnostic: str) -> int | None:
    found = PLACE.match(diagnostic)
    return int(found["own"] or found["header"]) if found else None


class Pruner:
    def __init__(self, outline: Outline, note: str) -> None:
        """The note goes after the errors of each function."""
        self.outline, self._note = outline, note
        self.dropped: dict[range, str] = {}  # with the errors
        self.headers: set[tuple[str, int]] = set()  # the directives that must go
        self._renamed: set[str] = set()
        for body in (body for each in outline.declarations for body in each.bodies):
            if "<<<" in "".join(word[:1] for word in outline.words[body.start : body.stop]):
                first = outline.tokens[body.start]
                self._drop(body, f"{first.title}:{first.line}: {LAUNCH}")

    def readable(self, log: str) -> str:
        def place(found: re.Match[str]) -> str:
            token = self.outline.tokens[int(found["own"] or found["header"])]
            return f"{token.title}:{token.line}" if found["own"] else ""

        return PLACE.sub(place, log)

    def prune(self, log: str) -> bool:
        """False if the log blames nothing that can still go."""
        errors = list(ERROR.finditer(log))
        renamed = [self._rename(each[0]) for each in errors if CONFLICT.search(each[0])]
        if any(renamed):
            return True
        if re.search("Watch<|gn_watch_|jump", log) and self._unwatch(log):
            return True
        # A template that fails for some arguments may do for others, so its user is blamed.
        blamed = [(each[0], log) for each in INSTANTIATION.finditer(log)]
        parts: dict[range, list[str]] = {}
        for place, error in blamed or [(each[0], each[0]) for each in errors]:
            if (token := _token(place)) is not None and (part := self._part(token)):
                parts.setdefault(part, []).append(error)
        for part in sorted(parts, key=len):  # a body before its declaration
            self._drop(part, self.readable("\n".join(dict.fromkeys(parts[part]))))
        return bool(parts)

    def why_no_kernel(self) -> str:
        """If the kernel itself has had to go: the errors of the declarations that went."""
        words = self.outline.words
        entry = words.index("gn_kernel")
        if not any(entry in part for part in self.dropped):
            return ""
        return "\n".join(
            errors for part, errors in self.dropped.items() if words[part.start] != "{"
        )

    def _unwatch(self, log: str) -> bool:
        """Not every local can be watched: one that a case label jumps past, for example."""
        parts = {self._part(int(found["own"])) for found in PLACE.finditer(log) if found["own"]}
        tokens = [self.outline.tokens[i] for part in parts if part for i in part]
        watches = [each for each in tokens if each.unwatched]
        for token in watches:
            token.output, token.unwatched = token.unwatched or "", None
        return bool(watches)

    def _rename(self, error: str) -> bool:
        """A kernel may use a name, such as index or random, that the host's library has too."""
        token = _token(error)
        name = "" if token is None else self.outline.words[token]
        if not WORD.fullmatch(name) or name in self._renamed:
            return False
        self._renamed.add(name)
        for each in self.outline.tokens:
            if not each.included_at and not each.text.endswith('"'):
                each.output = re.sub(rf'(?<![\w$"]){re.escape(name)}\b', f"{name}_", each.output)
        return True

    def _part(self, token: int) -> range | None:
        """The smallest that holds it, and is still there."""
        for declaration in self.outline.declarations:
            if token in declaration.tokens:
                parts = [*declaration.bodies, declaration.tokens]
                return next((p for p in parts if token in p and p not in self.dropped), None)
        return None

    def _drop(self, part: range, errors: str) -> None:
        self.dropped[part] = errors
        if directive := self.outline.tokens[part.start].included_at:
            self.headers.add(directive)
        is_body = self.outline.words[part.start] == "{"
        text = json.dumps(first_errors(errors) + self._note, ensure_ascii=False)
        self.outline.replace(part, f"{{ gn_refuse({text}); }}" if is_body else "")
