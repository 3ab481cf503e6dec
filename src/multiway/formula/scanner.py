"""Reading model text piece by piece, with errors that point at the place."""

import re
from typing import NoReturn

from multiway.errors import ModelError
from multiway.formula.model import PLAIN_NAME

_NAME = re.compile(rf"`((?:[^`]|``)*)`|({PLAIN_NAME})")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])")
_BRACKETED = re.compile(r"`((?:[^`]|``)*)`|([^,\[\]()`]+)")
_SPACE = re.compile(r"\s*")


class Scanner:
    """A position in model text, always past any spaces."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self._advance(0)

    @property
    def at_end(self) -> bool:
        return self.position == len(self.text)

    def sees(self, *symbols: str) -> bool:
        """Whether one of the symbols comes next."""
        return self.text.startswith(symbols, self.position)

    def take(self, *symbols: str) -> bool:
        """Move past the first of the symbols that comes next, if any does."""
        for symbol in symbols:
            if self.sees(symbol):
                self._advance(self.position + len(symbol))
                return True
        return False

    def expect(self, symbol: str) -> None:
        """Move past a symbol that must come next."""
        if not self.take(symbol):
            self.unexpected(repr(symbol))

    def name(self, wanted: str = "a variable") -> str:
        """A plain or backquoted name."""
        return self._text(_NAME, wanted)

    def label(self, wanted: str) -> str:
        """A backquoted name, or whatever stands before the next comma or bracket."""
        return self._text(_BRACKETED, wanted)

    def number(self) -> float | None:
        """A number, if one comes next."""
        match = _NUMBER.match(self.text, self.position)
        if match is None:
            return None
        self._advance(match.end())
        return float(match[0])

    def unexpected(self, wanted: str) -> NoReturn:
        """Fail because `wanted` does not come next."""
        rest = self.text[self.position : self.position + 12]
        self.fail(f"expected {wanted}, found {repr(rest) if rest else 'the end'}")

    def fail(self, problem: str, position: int | None = None) -> NoReturn:
        """Fail at `position`, by default the current one."""
        place = self.position if position is None else position
        raise ModelError(f"model text, character {place + 1}: {problem}")

    def _text(self, pattern: re.Pattern[str], wanted: str) -> str:
        match = pattern.match(self.text, self.position)
        if match is None:
            if self.sees("`"):
                self.fail("this backquote is never closed")
            self.unexpected(wanted)
        self._advance(match.end())
        return match[2].strip() if match[1] is None else match[1].replace("``", "`")

    def _advance(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position
