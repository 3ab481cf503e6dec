"""Model text to `Model`. The text is parsed, never evaluated.

model     = name | statement | names | "(" names ")" | "{" names "}" | [[count] "~"] sum
statement = variables ("⊥" variables)+ ["|" variables]
sum       = product (("+" | "-") product)*
product   = term ("*" term)*
term      = power (":" power)*
power     = atom ["^" integer]
atom      = "(" sum ")" | "." | "1" | ("[" names "]")+ | call | variable ["[" level "]"]
call      = function "(" (variable | key "=" value), ... ")"
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, combinations, product

from multiway.errors import ModelError, listing, unknown_name
from multiway.formula.model import Factor, Model, Option, Term, maximal, without
from multiway.formula.names import NAMED, expand_name
from multiway.formula.scanner import Scanner
from multiway.limits import MAX_MODEL_TERMS, MAX_MODEL_TEXT, MAX_NESTING, check_limit

_INDEPENDENT = ("⊥⊥", "⊥", "⫫", "⟂")
_TYPED_INDEPENDENT = re.compile(r"(`[^`]*`)|_\|\|?_")
_BACKQUOTED = re.compile(r"`[^`]*`")
_GENERATOR_LIST = re.compile(r"\s*\([^()+*:^.]*\)\s*")
_BRACED_LIST = re.compile(r"(\s*)\{([^{}]*)\}\s*")
_BARE_LIST = re.compile(r"(?=.*,)[^()\[\]+^~-]*", re.DOTALL)
_COUNT_AS_RESPONSE = re.compile(r"\s*(counts?|freq|frequency|n)\s*(?=~)", re.IGNORECASE)


def parse(
    text: str, levels: Mapping[str, Sequence[str]], covariates: Collection[str] = ()
) -> Model:
    """The model that `text` spells, for a table with these variables and levels.

    A bare name among `covariates` becomes a factor with that function name and no variables.
    """
    check_limit("characters of model text", len(text), MAX_MODEL_TEXT)
    if text.strip() not in levels:
        text = expand_name(text, list(levels)) or text
    # Other spellings are rewritten in place, so that an error still points at the right character.
    if (count := _COUNT_AS_RESPONSE.match(text)) and count[1] not in levels:
        text = " " * count.end() + text[count.end() :]
    if braced := _BRACED_LIST.fullmatch(text):
        text = f"{braced[1]}({braced[2]})"
    # A name may end in an underscore, so "A_||_B" has to be taken apart before names are read.
    text = _TYPED_INDEPENDENT.sub(lambda match: match[1] or "⊥".ljust(len(match[0])), text)
    plain, structured = _sorted_out(_Parser(text, levels, covariates).model())
    model = Model(tuple(tuple(f.variables[0] for f in term) for term in plain), tuple(structured))
    if not model.generators and not model.terms:
        raise ModelError("the model names no variable")
    return model


class _Parser:
    def __init__(
        self, text: str, levels: Mapping[str, Sequence[str]], covariates: Collection[str]
    ) -> None:
        self._scanner = Scanner(text)
        self._levels = levels
        self._covariates = covariates
        self._axes = {variable: axis for axis, variable in enumerate(levels)}
        self._depth = 0

    def model(self) -> list[Term]:
        scanner = self._scanner
        unquoted = _BACKQUOTED.sub("x", scanner.text)
        if any(symbol in unquoted for symbol in _INDEPENDENT):
            terms = self._statement()
        elif _GENERATOR_LIST.fullmatch(unquoted) or _BARE_LIST.fullmatch(unquoted):
            closer = ")" if scanner.take("(") else ""
            terms = [self._generator(names) for names in self._name_groups(closer)]
        else:
            scanner.take("~")
            terms = self._sum()
        if scanner.sees("~"):
            scanner.fail("a loglinear model has no response; use logit, or search with a response")
        if not scanner.at_end:
            scanner.unexpected("an operator or the end")
        return terms

    def _statement(self) -> list[Term]:
        scanner = self._scanner
        seen: set[str] = set()
        sides = [self._side(seen)]
        while scanner.take(*_INDEPENDENT):
            sides.append(self._side(seen))
        if len(sides) < 2:
            scanner.unexpected("'⊥'")
        given = self._side(seen) if scanner.take("|") else []
        return [self._generator(side + given) for side in sides]

    def _side(self, seen: set[str]) -> list[str]:
        scanner = self._scanner
        closer = ")" if scanner.take("(") else "}" if scanner.take("{") else ""
        names: list[str] = []
        while not names or scanner.take(",", "+"):
            start = scanner.position
            for name in self._spelled_out(scanner.name(), start):
                if name in seen:
                    scanner.fail(f"{name} appears twice in the statement", start)
                seen.add(name)
                names.append(name)
        scanner.expect(closer)
        return names

    def _sum(self) -> list[Term]:
        scanner = self._scanner
        terms = self._product()
        while scanner.sees("+", "-"):
            if scanner.take("+"):
                terms += self._product()
            else:
                scanner.expect("-")
                terms = self._less(_reduced(terms))
            _check_size(len(terms))
        return _reduced(terms)

    def _less(self, terms: list[Term]) -> list[Term]:
        start = self._scanner.position
        for removed in self._product(keep_lower=True):
            if not removed:
                self._scanner.fail("the constant cannot be removed", start)
            plain, structured = _sorted_out(terms)
            others = [term for term in structured if set(term) != set(removed)]
            terms = _reduced(without(plain, set(removed)) + others)
        return terms

    def _product(self, keep_lower: bool = False) -> list[Term]:
        terms = self._term()
        while self._scanner.take("*", "×"):
            other = self._term()
            terms = [*terms, *other, *self._crossed(terms, other)]
            _check_size(len(terms))
            terms = terms if keep_lower else _reduced(terms)
        return terms

    def _term(self) -> list[Term]:
        terms = self._power()
        while self._scanner.take(":"):
            terms = _reduced(self._crossed(terms, self._power()))
        return terms

    def _power(self) -> list[Term]:
        scanner = self._scanner
        terms = self._atom()
        if not scanner.take("^", "**"):
            return terms
        start, power = scanner.position, scanner.number()
        if power is None or power < 1 or not power.is_integer():
            scanner.fail("a power must be a whole number from 1", start)
        highest = min(int(power), len(terms))
        sizes = [highest] if all(map(_is_plain, terms)) else range(1, highest + 1)
        for size in sizes:
            _check_size(math.comb(len(terms), size) * len(sizes))
        return _reduced(
            self._joined(group) for size in sizes for group in combinations(terms, size)
        )

    def _atom(self) -> list[Term]:
        scanner = self._scanner
        start = scanner.position
        if scanner.take("("):
            self._depth += 1
            check_limit("nested brackets", self._depth, MAX_NESTING)
            terms = self._sum()
            scanner.expect(")")
            self._depth -= 1
            return terms
        if scanner.sees("["):
            terms = []
            while scanner.take("["):
                terms.append(self._generator(chain.from_iterable(self._name_groups("]"))))
                scanner.take(",")
            return terms
        if scanner.take("."):
            return [self._generator([variable]) for variable in self._levels]
        if (value := scanner.number()) is not None:
            if value != 1:
                scanner.fail("a name that starts with a digit goes in backquotes", start)
            return [()]
        return [(self._factor(),)]

    def _factor(self) -> Factor:
        scanner = self._scanner
        start, name = scanner.position, scanner.name()
        if scanner.take("("):
            return self._call(name)
        if name in self._covariates and name not in self._levels:
            return Factor(name, ())
        self._check_variable(name, start)
        if not scanner.take("["):
            return Factor("", (name,))
        start, level = scanner.position, scanner.label("a level")
        if level not in self._levels[name]:
            scanner.fail(unknown_name(f"{name} level", level, self._levels[name]), start)
        scanner.expect("]")
        return Factor("", (name,), level=level)

    def _call(self, function: str) -> Factor:
        scanner = self._scanner
        variables: list[str] = []
        options: dict[str, Option] = {}
        while not (variables or options) or scanner.take(","):
            start, name = scanner.position, scanner.name()
            if name in options or name in variables:
                scanner.fail(f"{name} is given twice", start)
            if scanner.take("="):
                options[name] = self._option()
            else:
                self._check_variable(name, start)
                variables.append(name)
        scanner.expect(")")
        return Factor(function, tuple(variables), tuple(sorted(options.items())))

    def _option(self) -> Option:
        if not self._scanner.take("["):
            return self._value()
        values = [self._value()]
        while self._scanner.take(","):
            values.append(self._value())
        self._scanner.expect("]")
        return tuple(values)

    def _value(self) -> str | float:
        value = self._scanner.number()
        return self._scanner.name("a name or a number") if value is None else value

    def _name_groups(self, closer: str) -> list[list[str]]:
        """Up to `closer`: for each item between commas, the variables that it stands for."""
        scanner = self._scanner
        groups: list[list[str]] = []
        while not groups or scanner.take(","):
            start = scanner.position
            groups.append(self._spelled_out(scanner.label("a variable"), start))
        scanner.expect(closer)
        return groups

    def _spelled_out(self, text: str, start: int) -> list[str]:
        """A variable, several with spaces between them, or a run of initials."""
        if text in self._levels:
            return [text]
        words = [word for word in re.split(r"[\s:*]+", text) if word]
        if len(words) > 1:
            return [name for word in words for name in self._spelled_out(word, start)]
        misspelt = any(text.casefold() == variable.casefold() for variable in self._levels)
        owners = [self._with_initial(letter) for letter in text]
        if misspelt or not text or not all(owners) or len(set(text)) < len(text):
            self._check_variable(text, start)
        for letter, names in zip(text, owners, strict=True):
            if len(names) > 1:
                problem = f"the initial {letter!r} could be any of {listing(names)}; write it out"
                self._scanner.fail(problem, start)
        return [names[0] for names in owners]

    def _with_initial(self, letter: str) -> list[str]:
        """Among up to nine variables, none of which starts with a digit, a digit is a position."""
        names = list(self._levels)
        if letter in "123456789" and len(names) < 10 and not any(v[:1].isdigit() for v in names):
            return names[int(letter) - 1 : int(letter)]
        return [name for name in names if letter in (name[:1], name[:1].upper())]

    def _check_variable(self, name: str, start: int) -> None:
        if name not in self._levels:
            known = [*self._levels, *self._covariates]
            whole = self._scanner.text.strip()
            if re.fullmatch(r"[a-z][a-z -]+", whole):
                raise ModelError(unknown_name("model or variable", whole, [*known, *NAMED]))
            self._scanner.fail(unknown_name("variable", name, known), start)

    def _generator(self, variables: Iterable[str]) -> Term:
        return tuple(
            Factor("", (name,)) for name in sorted(set(variables), key=self._axes.__getitem__)
        )

    def _crossed(self, left: list[Term], right: list[Term]) -> list[Term]:
        _check_size(len(left) * len(right))
        return [self._joined(pair) for pair in product(left, right)]

    def _joined(self, terms: Iterable[Term]) -> Term:
        term = tuple(dict.fromkeys(chain.from_iterable(terms)))
        return (
            tuple(sorted(term, key=lambda f: self._axes[f.variables[0]]))
            if _is_plain(term)
            else term
        )


def _is_plain(term: Term) -> bool:
    return all(factor.is_variable for factor in term)


def _reduced(terms: Iterable[Term]) -> list[Term]:
    """Without repeats, and without the plain terms that others imply."""
    plain, structured = _sorted_out({frozenset(term): term for term in terms}.values())
    return maximal(plain) + structured or [()]


def _sorted_out(terms: Iterable[Term]) -> tuple[list[Term], list[Term]]:
    """The plain terms, and the others."""
    parts: tuple[list[Term], list[Term]] = [], []
    for term in terms:
        parts[not _is_plain(term)].append(term)
    return parts


def _check_size(terms: int) -> None:
    check_limit("model terms", terms, MAX_MODEL_TERMS)
