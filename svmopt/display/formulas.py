r"""Mathematics that is written once, and reads both as plain text and as LaTeX.

>>> a, xi = symbol("a"), symbol("xi")
>>> formula = -(a - xi) ** number(2) / number(2)
>>> print(formula.text, formula.latex, sep="\n")
-(a - xi)^2/2
-\frac{\left(a - \xi\right)^{2}}{2}
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from svmopt.display.words import printable

# MathJax expands no macro inside \text, so these stand between its runs, in math mode.
_SPECIAL = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"{\backslash}",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
    "|": "{|}",
}
_AT_SPECIAL = re.compile(f"([{re.escape(''.join(_SPECIAL))}])")
# In text KaTeX refuses loose accents, private-use characters, and signs that it has a macro for.
_REFUSED = re.compile(
    "[\u0300-\u036f\ue000-\uf8ff\u203c\u210b-\u2133\u21a4\u2209-\u2211\u222b-\u2260"
    "\u22c0-\u22c3\u231c-\u231f\u27c2-\u27e7\u2983-\u2a74\U0001d6a4]"
)


def as_text(text: str) -> str:
    r"""Return LaTeX for math mode that shows `text` as it is, and opens no command or HTML tag.

    >>> print(as_text("cost_in $"))
    \text{cost}\_\text{in }\$
    """
    text = unicodedata.normalize("NFC", printable(text))
    text = _REFUSED.sub(lambda found: ascii(found[0])[1:-1], text)
    return "".join(_SPECIAL.get(run, rf"\text{{{run}}}") for run in _AT_SPECIAL.split(text) if run)


GREEK = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|chi|"
    "psi|omega|Gamma|Delta|Theta|Lambda|Sigma|Phi|Psi|Omega"
)
_LETTER = f"{GREEK}|[A-Za-z]"
_NAME = re.compile(rf"({_LETTER})([0-9]*)((?:_[^\W_]+)*)(\*?)")
_SUBSCRIPTED = re.compile(r"(\\?[A-Za-z]+(?:\^\*)?)_\{(.*)\}")
_RELATIONS = {"=": "=", "<=": r"\le", ">=": r"\ge", ">>": r"\succeq", "in": r"\in", ">": ">"}


class Binding(IntEnum):
    """The precedence of a formula's outermost operator, which decides on parentheses."""

    SUM = auto()
    ENTRYWISE = auto()
    OPEN = auto()  # a sum sign, which takes in whatever multiplies it from the right
    PRODUCT = auto()
    POWER = auto()
    ATOM = auto()


@dataclass(frozen=True)
class Formula:
    """A mathematical expression, as plain text and as LaTeX.

    Its arithmetic operators build larger formulas. They add parentheses where needed, and leave out
    a term of 0 or a factor of 1.

    Attributes
    ----------
    where : tuple of Formula
        The definitions of its symbols. Every formula built from this one inherits them.
    opposite : Formula or None
        x, if this formula was written as -x.
    split : tuple of Formula
        The pieces between which a line may break, if there are several.
    """

    text: str
    latex: str
    binding: Binding = Binding.ATOM
    where: tuple[Formula, ...] = ()
    opposite: Formula | None = None
    split: tuple[Formula, ...] = ()

    @property
    def pieces(self) -> tuple[Formula, ...]:
        """The pieces between which a line may break. With spaces between, they are this formula."""
        return self.split or (self,)

    def grouped(self, least: Binding) -> Formula:
        """Return this formula in parentheses if its precedence is below `least`, and else as is."""
        return self if self.binding >= least else fill("(%s)", r"\left(%s\right)", self)

    def defined(self, *definitions: Formula) -> Formula:
        """Return this formula with definitions of its symbols, printed wherever it is used."""
        flattened = [replace(definition, where=()) for definition in definitions]
        return replace(self, where=(*flattened, *definitions_in([self, *definitions])))

    def sub(self, index: str) -> Formula:
        """Return this formula with a subscript, as in ``x_i``. It joins any that a symbol has."""
        found = _SUBSCRIPTED.fullmatch(self.latex)
        latex = f"{found[1]}_{{{found[2]},{index}}}" if found else f"{self.latex}_{{{index}}}"
        has_subscript = "_" in self.text and self.text.isidentifier()
        text = f"{self.text}[{index}]" if has_subscript else f"{self.text}_{index}"
        return replace(self, text=text, latex=latex)

    def dot(self, other: Formula) -> Formula:
        """Return the formula for the inner product with `other`, as in ``x'z``."""
        if self.opposite:
            return -self.opposite.dot(other)
        parts = self.grouped(Binding.ATOM), other.grouped(Binding.POWER)
        return fill("%s'%s", r"%s^\top %s", *parts, binding=Binding.PRODUCT)

    def __neg__(self) -> Formula:
        if self.opposite or self == ZERO:
            return self.opposite or ZERO
        negative = fill("-%s", "-%s", self.grouped(Binding.ENTRYWISE), binding=Binding.SUM)
        return replace(negative, opposite=self)

    def __add__(self, other: Formula) -> Formula:
        if ZERO in (self, other):
            return other if self == ZERO else self
        first, *rest = other.pieces
        total = continued(self, first._signed(), *rest)
        return replace(total, where=definitions_in([self, other]))

    def _signed(self) -> Formula:
        """Return this formula with a leading sign, ``+ x`` or ``- x``, to continue a sum."""
        if self.text.startswith("-"):
            return Formula(f"- {self.text[1:]}", f"- {self.latex[1:]}", Binding.SUM, self.where)
        return fill("+ %s", "+ %s", self, binding=Binding.SUM)

    def __sub__(self, other: Formula) -> Formula:
        return self + -other

    def __mul__(self, other: Formula) -> Formula:
        if self.opposite:
            return -(self.opposite * other)
        if other.opposite:
            return -(self * other.opposite)
        if ZERO in (self, other):
            return ZERO
        if ONE in (self, other):
            return other if self == ONE else self
        left, right = self.grouped(Binding.PRODUCT), other.grouped(Binding.OPEN)
        # Side by side, a number would read as more digits, and a list as an index.
        needs_sign = re.match(r"[\d[]", right.text)
        text = "%s * %s" if needs_sign else "%s %s"
        latex = r"%s\,%s"
        if needs_sign and not right.latex.startswith(r"\mathbf"):
            latex = r"%s \cdot %s"
        elif right.latex.startswith((r"\left", r"\sum")) or left.latex.endswith(r"\right)"):
            latex = "%s %s"  # TeX leaves a thin space there by itself
        return fill(text, latex, left, right, binding=min(right.binding, Binding.PRODUCT))

    def __truediv__(self, other: Formula) -> Formula:
        if self.opposite:
            return -(self.opposite / other)
        if other == ONE:
            return self
        text = f"{self.grouped(Binding.OPEN).text}/{other.grouped(Binding.POWER).text}"
        latex = rf"\frac{{{self.latex}}}{{{other.latex}}}"
        return Formula(text, latex, Binding.PRODUCT, definitions_in([self, other]))

    def __pow__(self, other: Formula) -> Formula:
        if other == ONE:
            return self
        base = self.grouped(Binding.ATOM)
        text = f"{base.text}^{other.grouped(Binding.ATOM).text}"
        latex = f"{base.latex}^{{{other.latex}}}"
        return Formula(text, latex, Binding.POWER, definitions_in([self, other]))


ZERO, ONE, TWO = (Formula(digit, digit) for digit in "012")
INFINITY, ELLIPSIS = Formula("inf", r"\infty"), Formula("...", r"\dots")


def definitions_in(parts: Iterable[Formula]) -> tuple[Formula, ...]:
    """Return the definitions of the symbols in these formulas, in order and without repeats."""
    return tuple(dict.fromkeys(definition for part in parts for definition in part.where))


def fill(text: str, latex: str, *parts: Formula, binding: Binding = Binding.ATOM) -> Formula:
    """Return the formula made from a text and a LaTeX template, with a part for each ``%s``."""
    texts = tuple(part.text for part in parts)
    latexes = tuple(part.latex for part in parts)
    return Formula(text % texts, latex % latexes, binding, definitions_in(parts))


def joined(parts: Iterable[Formula], text: str = ", ", latex: str = ", ") -> Formula:
    """Join formulas into one, with the separator `text` in plain text and `latex` in LaTeX."""
    parts = list(parts)
    return fill(text.join(["%s"] * len(parts)), latex.join(["%s"] * len(parts)), *parts)


def continued(*parts: Formula) -> Formula:
    """Join formulas by spaces into one, which may be broken between them, as a long sum is."""
    pieces = tuple(piece for part in parts for piece in part.pieces)
    return replace(joined(parts, " ", " "), binding=Binding.SUM, split=pieces)


def words(text: str) -> Formula:
    """Return a formula that shows ordinary text literally."""
    return Formula(printable(text), as_text(text))


def phrase(*parts: str | Formula) -> Formula:
    """Concatenate strings and formulas into one formula."""
    return joined((words(part) if isinstance(part, str) else part for part in parts), "", "")


def symbol(name: str) -> Formula:
    r"""Return the formula for a variable's name.

    A Latin or Greek letter is typeset as one, with any digits and the parts after an underscore as
    its subscript. Another name is text, and is quoted if it is not an identifier.

    >>> print(symbol("lambda0").latex, symbol("gamma_I").latex, symbol("C_max").latex)
    \lambda_{0} \gamma_{I} C_{\text{max}}
    >>> print(symbol("price").latex, symbol("a + b").text)
    \text{price} "a + b"
    """
    found = _NAME.fullmatch(spelled_out(name))
    if not found:
        return words(name if name.isidentifier() else '"' + name.replace('"', r"\"") + '"')
    stem, digits, suffixes, star = found.groups()
    parts = filter(None, [digits, *suffixes.split("_")])
    subscript = ",".join(part if part.isdigit() else _letter(part) for part in parts)
    latex = _letter(stem) + ("^*" if star else "") + (f"_{{{subscript}}}" if subscript else "")
    return Formula(name, latex, Binding.POWER if star else Binding.ATOM)


def is_letter(formula: Formula) -> bool:
    """Return whether a symbol is typeset as a letter, and not as a word."""
    return bool(_NAME.fullmatch(spelled_out(formula.text)))


def spelled_out(name: str) -> str:
    """Return a name with each Greek letter in it spelled in Latin ones, as "alpha" for "α"."""

    def spelled(letter: re.Match[str]) -> str:
        """Return the name of one Greek letter, with a capital if it is one."""
        word = unicodedata.name(letter[0]).split()[-1].replace("LAMDA", "LAMBDA")
        return word.capitalize() if letter[0].isupper() else word.lower()

    return re.sub("[\u0391-\u03a1\u03a3-\u03a9\u03b1-\u03c9]", spelled, name)


def _letter(name: str) -> str:
    """Return LaTeX for a Latin letter or the name of a Greek one, and any other word as text."""
    if not re.fullmatch(_LETTER, name):
        return as_text(name)
    return name if len(name) == 1 else f"\\{name}"


def number(value: float) -> Formula:
    """Return the formula for a number, to six digits, or in full if six would look whole."""
    if value < 0:
        return -number(-value)
    if not math.isfinite(value):
        return INFINITY if value > 0 else words("nan")
    text = f"{abs(value):g}"
    if text.isdigit() and float(text) != value:
        text = repr(float(value))
    digits, _, exponent = text.partition("e")
    if not exponent:
        return Formula(text, text)
    power = f"10^{{{int(exponent)}}}"
    latex = power if digits == "1" else rf"{digits} \cdot {power}"
    return Formula(text, latex, Binding.PRODUCT)


def relation(left: Formula, sign: str, right: Formula) -> Formula:
    """Return the formula ``left sign right``, for a sign such as "=", "<=" or "in"."""
    first, *rest = right.pieces
    whole = continued(left, fill(f"{sign} %s", f"{_RELATIONS[sign]} %s", first), *rest)
    return replace(whole, where=definitions_in([left, right]))


def member(name: Formula, shape: tuple[int, ...], field: str = "R") -> Formula:
    """Return the formula that declares a variable's shape, such as ``x in R^3``."""
    space = Formula(field, rf"\mathbb{{{field}}}")
    size = joined((Formula(str(k), str(k)) for k in shape), " x ", r" \times ")
    size = replace(size, binding=Binding.PRODUCT) if len(shape) > 1 else size
    return relation(name, "in", space**size if shape else space)


def call(name: str, *arguments: Formula) -> Formula:
    """Return the formula for a function call, such as ``f(x, z)``."""
    return fill("%s(%s)", r"%s{\left(%s\right)}", words(name), joined(arguments))


def absolute(x: Formula) -> Formula:
    """Return the formula ``|x|``."""
    return fill("|%s|", r"\left|%s\right|", x)


def norm(x: Formula, order: Formula = TWO) -> Formula:
    """Return the formula for a norm, such as ``||x||_1``, or ``||x||`` for the Euclidean norm."""
    bars = fill("||%s||", r"\lVert %s\rVert", x)  # MathJax 3 shrinks \left\| to a stub
    return bars if order == TWO else fill("%s_%s", "%s_{%s}", bars, order.grouped(Binding.ATOM))


def over(operator: str, term: Formula, index: str) -> Formula:
    """Return the "sum", "max" or "min" of `term` over some index letters, such as ``sum_i x_i``."""
    if term.opposite and operator == "sum":
        return -over(operator, term.opposite, index)
    term = term.grouped(Binding.OPEN)
    return fill(
        f"{operator}_{index} %s", rf"\{operator}_{{{index}}} %s", term, binding=Binding.OPEN
    )
