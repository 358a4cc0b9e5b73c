"""Evaluates printed mathematics, knowing the notation and nothing of the printer.

Every value is a matrix: a number is 1 x 1, and a vector is a column. Nothing is broadcast but a
number, so a formula whose shapes a reader would have to guess raises an error.
"""

import re
from functools import reduce
from itertools import product

import numpy as np
from scipy import special

LETTERS = r"[ijklmpqr]+\b"
NAME = rf"[A-Za-z]+\d*(?:_(?!{LETTERS})[A-Za-z\d]+)*\*?(?:_\d+)*"
NUMBER = r"\d+(?:\.\d+)?(?:e[-+]\d+)?"


def matrix(value):
    value = np.asarray(value.toarray() if hasattr(value, "toarray") else value, float)
    return value if value.ndim == 2 else value.reshape(-1, 1)


def array(x):
    """Return a column as NumPy's vector, and any other matrix as it is."""
    return x[:, 0] if x.shape[1] == 1 else x


def entrywise(function, *parts):
    assert len({x.shape for x in parts} - {(1, 1)}) <= 1, [x.shape for x in parts]
    return function(*parts)


def times(x, z):
    return x * z if 1 in (x.size, z.size) else x @ z


def norm(x, order):
    if min(x.shape) == 1:
        return np.linalg.norm(x.ravel(), {"F": 2, "*": 2, None: 2}.get(order, order))
    return np.linalg.norm(x, {"F": "fro", "*": "nuc", 2: 2}[order])


FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tr": np.trace,
    "entr": special.entr,
    "rel_entr": special.rel_entr,
    "kl_div": special.kl_div,
    "max": lambda *parts: entrywise(lambda *x: reduce(np.maximum, x), *parts),
    "min": lambda *parts: entrywise(lambda *x: reduce(np.minimum, x), *parts),
    "huber": lambda u, M: np.where(abs(u) <= M, u**2, 2 * M * abs(u) - M**2),
    "sum_largest": lambda u, k: np.sort(u, None)[-int(k.item()) :].sum(),
    "vec": lambda u: u.ravel("F"),
    "reshape": lambda u, shape, order: u.reshape(shape, order=order),
    "cumsum": lambda u, axis: np.cumsum(u, int(axis.item())),
    "Vstack": lambda *parts: np.vstack([array(x) for x in parts]),
    "Hstack": lambda *parts: np.hstack(parts),
}


class Index:
    """The present value of an index letter, and the lengths of the axes on which it was seen."""

    def __init__(self, value=0):
        self.value = value
        self.lengths = set()

    def on(self, length):
        self.lengths.add(length)
        return self.value


def family(formula, letters, scope):
    """Return the values of a formula at all values of some index letters, and their shape."""
    first = {letter: Index() for letter in letters}
    formula(scope | first)
    assert all(len(index.lengths) == 1 for index in first.values()), f"the range of {letters}"
    shape = [index.lengths.pop() for index in first.values()]
    points = (dict(zip(letters, map(Index, at), strict=True)) for at in np.ndindex(*shape))
    return np.array([formula(scope | point) for point in points]), shape


def entry(x, letters, scope):
    axes = x.shape if len(letters) == 2 else [size for size in x.shape if size > 1]
    at = tuple(scope[letter].on(size) for letter, size in zip(letters, axes, strict=True))
    return matrix(x.reshape(axes)[at])


class Rows:
    """The symbol x in "x_i is row i of X"."""

    def __init__(self, X):
        self.X = X


class Parser:
    """Turns a formula into a function of a scope, which has the values of symbols and indices."""

    def __init__(self, text):
        self.rest = text

    def take(self, pattern):
        found = re.match(pattern, self.rest)
        if found:
            self.rest = self.rest[found.end() :]
        return found

    def need(self, pattern):
        found = self.take(pattern)
        assert found, f"expected {pattern} before {self.rest!r}"
        return found

    def several(self, rule, separator):
        parts = [rule()]
        while self.take(separator):
            parts.append(rule())
        return parts

    def chain(self, first, operators):
        """Read operands from left to right. `operators` maps a pattern to a function and a rule."""
        for pattern, (function, rule) in operators.items():
            if self.take(pattern):
                return self.chain(applied(function, first, rule()), operators)
        return first

    def sum(self):
        first = applied(np.negative, self.hadamard()) if self.take("-") else self.hadamard()
        plus = (lambda x, z: entrywise(np.add, x, z)), self.hadamard
        minus = (lambda x, z: entrywise(np.subtract, x, z)), self.hadamard
        return self.chain(first, {r" \+ ": plus, " - ": minus})

    def hadamard(self):
        multiply = (lambda x, z: entrywise(np.multiply, x, z)), self.product
        divide = (lambda x, z: entrywise(np.divide, x, z)), self.product
        return self.chain(self.product(), {r" \.\* ": multiply, r" \./ ": divide})

    def product(self):
        divide = (lambda x, z: x / z.item()), self.power
        beside = r" \* | (?!in )(?=[\w(\[|])"
        return self.chain(self.factor(), {"/": divide, beside: (times, self.factor)})

    def factor(self):
        found = self.take(rf"(sum|max|min)_({LETTERS}) ")
        if not found:
            return self.power()
        term = self.product()
        return lambda scope: getattr(np, found[1])(family(term, found[2], scope)[0], axis=0)

    def power(self):
        x = self.subscripted()
        if self.take("'"):
            x = applied(np.transpose, x)
            if re.match(r"[\w(\[]", self.rest):
                return applied(times, x, self.power())
        return applied(np.power, x, self.atom()) if self.take(r"\^") else x

    def subscripted(self):
        x = self.atom()
        found = self.take(rf"_({LETTERS})|\[({LETTERS})\]")
        if found:
            letters = found[1] or found[2]

            def at_letters(scope):
                value = x(scope)
                if isinstance(value, Rows):
                    return matrix(value.X[scope[letters].on(len(value.X))])
                return entry(value, letters, scope)

            return at_letters
        while self.take(r"\["):
            x = indexed(x, self.several(self.key, ", ?"))
            self.need(r"\]")
        return x

    def key(self):
        """Read one of Python's indices, as a function of a scope and the length of its axis."""
        found = self.take(r"(-?\d*):(-?\d*):?(-?\d*)|(-?\d+)|(None)|([ijklmpqr])\b")
        if not found:
            indices = self.atom()
            return lambda scope, _: array(indices(scope)).astype(int)
        if found[6]:
            return lambda scope, length: scope[found[6]].on(length)
        ends = [int(end) if end else None for end in found.groups()[:3]]
        return lambda *_: None if found[5] else int(found[4]) if found[4] else slice(*ends)

    def atom(self):
        found = self.take(r"([01])_(?:(\d+)|\((\d+) x (\d+)\))")
        if found:
            shape = [int(size) for size in found.groups()[1:] if size]
            return lambda _: matrix(np.full(shape, int(found[1])))
        found = self.take(NUMBER)
        if found:
            return lambda _: matrix(float(found[0]))
        if self.take(r"\|\|"):
            return self.norm()
        for opening, closing, function in ((r"\(", r"\)", matrix), (r"\|", r"\|", np.abs)):
            if self.take(opening):
                x = self.sum()
                self.need(closing)
                return applied(function, x)
        if self.take(r"\["):
            return self.brackets()
        found = self.take(r"([A-Za-z_]+)\(")
        if found:
            parts = self.several(self.argument, ", ")
            self.need(r"\)")
            return lambda scope: matrix(scope[f"{found[1]}()"](*(x(scope) for x in parts)))
        name = self.need(NAME)[0]
        return lambda scope: scope[name]

    def argument(self):
        found = self.take(r"\((\d+,[ \d]*|)\)|'([CF])'")
        if not found:
            return self.sum()
        return lambda _: found[2] or tuple(map(int, re.findall(r"\d+", found[1])))

    def norm(self):
        x = self.sum()
        self.need(r"\|\|")
        found = self.take(r"_(F|\*|inf)")
        order = found and (np.inf if found[1] == "inf" else found[1])
        if self.take("_"):
            number = self.take(NUMBER)
            order = float(number[0]) if number else self.atom()({}).item()
        return applied(lambda value: norm(value, order), x)

    def brackets(self):
        """Read a family [a_i]_i, a stack [a; b], or a list of numbers or of rows."""
        parts = self.several(self.sum, "; ")
        if len(parts) > 1:
            self.need(r"\]")
            return applied(lambda *values: np.vstack(values), *parts)
        parts += self.several(self.sum, ", ") if self.take(", ") else []
        found = self.need(rf"\](?:_({LETTERS}))?")
        if found[1]:
            return lambda scope: matrix(np.reshape(*family(parts[0], found[1], scope)))
        return applied(lambda *values: np.hstack(values).T, *parts)

    def residuals(self):
        """Read a constraint, and return the sign and the residual of each relation in it."""
        found = re.fullmatch(r"\((.*)\) in K_pow\((.*)\)", self.rest)
        if found:
            self.rest = ""
            parts = Parser(f"{found[1]}, {found[2]}")
            return [("cone", applied(lambda *x: np.hstack(x), *parts.several(parts.sum, ", ")))]
        left = self.sum()
        residuals = []
        while self.rest:
            sign = self.need(" (<=|>=|=|>>) ")[1]
            right = self.sum()
            sides = (right, left) if sign == ">=" else (left, right)
            difference = applied(lambda x, z: entrywise(np.subtract, x, z), *sides)
            residuals.append((sign.replace(">=", "<="), difference))
            left = right
        return residuals


def applied(function, *parts):
    return lambda scope: matrix(function(*(part(scope) for part in parts)))


def indexed(x, keys):
    def value(scope):
        whole = x(scope) if len(keys) == 2 else array(x(scope))
        at = (key(scope, size) for key, size in zip(keys, whole.shape, strict=False))
        return matrix(whole[tuple(at)])

    return value


def parsed(text):
    parser = Parser(text)
    formula = parser.sum()
    assert not parser.rest, f"cannot read {parser.rest!r} in {text!r}"
    return formula


def read(text, **values):
    """Return the value of one formula."""
    return parsed(text)(scope_of([], values))


def sections(printed):
    """Return the formulas under each heading of a printed problem, with broken lines joined."""
    found = {}
    for line in str(printed).splitlines()[1:]:
        lines = found.setdefault(line[:14].strip() or list(found)[-1], [])
        if line.startswith(18 * " "):
            lines[-1] += " " + line.strip()
        else:
            lines.append(line[14:])
    return found


def definitions(printed):
    lines = sections(printed).get("where", [])
    return [part for line in lines for part in line.removesuffix(";").split(";  ")]


def scope_of(where, given):
    """Return the values of all symbols: those that the lines `where` define, and the `given`."""
    scope = {f"{name}()": function for name, function in FUNCTIONS.items()}
    scope |= {name: x if callable(x) else matrix(x) for name, x in given.items()}
    pending = list(where)
    for _ in range(3):  # a definition may use a later one
        for line in list(pending):
            try:
                scope |= defined(line, scope)
                pending.remove(line)
            except KeyError:
                continue
    assert not pending, pending
    return scope


def defined(line, scope):
    """Return the symbol that one line defines, if it does, or check what it says of a symbol."""
    found = re.fullmatch(rf"({NAME})(?:_i|\[i\]) is row i of (.*)", line)
    if found:
        return {found[1]: Rows(scope[found[2]])}
    found = re.fullmatch(rf"({NAME})(_ij)? = (.*?)( is the .*)?", line)
    if found:
        return {found[1]: parsed(f"[{found[3]}]_ij" if found[2] else found[3])(scope)}
    found = re.fullmatch(r"k\(x, z\) = (.*)", line)
    if found:
        kernel = parsed(found[1])
        return {"k()": lambda x, z: kernel(scope | {"x": x, "z": z})}
    found = re.fullmatch(r"(\w+) in R\^\((\d+) x (\d+)\) is (the|a) matrix (.*)|.*", line)
    if "is the identity" in line:
        return {line.split()[0]: np.eye(shape_in(line)[0])}
    if not found[1]:
        return {}
    identity = np.eye(int(found[3]))
    if found[5] == "of first differences":
        return {found[1]: np.diff(identity, axis=0)}
    if found[5].startswith("whose Gram matrix is "):
        R = scope[found[1]]
        P = parsed(re.sub(".* (is|of) ", "", found[5]))(scope)
        gram = P @ R.T @ R @ P if "inverse" in line else R.T @ R
        assert np.allclose(gram, P), line
        return {}
    image, _, source = found[5].partition(" to ")[2].partition(", for ")
    points = (matrix(e.reshape(shape_in(source) or -1, order="F")) for e in identity)
    return {found[1]: np.hstack([parsed(image)(scope | {"u": u}) for u in points])}


def shape_in(line):
    found = re.search(r" in (?:R|\{-1, 1\})\^(\d+|\(.*?\))|list of (\d+)", line)
    return found and tuple(map(int, re.findall(r"\d+", found[1] or found[2])))


def scopes(printed, named, unnamed=()):
    """Yield a scope for each way to take the arrays that are only called given from `unnamed`."""
    where = definitions(printed)
    is_given = re.compile(r"is given|in \{-1, 1\}|is a list|whose Gram")
    wanted = {
        name: shape_in(line)
        for line in filter(is_given.search, where)
        for name in re.split(" in | is ", line)[0].split(", ")
        if name not in named
    }
    options = ([x for x in unnamed if x.shape == shape] for shape in wanted.values())
    for choice in product(*options):
        try:
            yield scope_of(where, named | dict(zip(wanted, choice, strict=True)))
        except (AssertionError, IndexError):
            if not wanted:
                raise


def evaluated(formulas, scope):
    """Return the sense and the objective of a problem's `sections`, and its signs and residuals."""
    sense = next(iter(formulas))
    residuals = []
    for line in formulas.get("subject to", []):
        relation, *notes = re.split(" {3,}| (?=for all)", line)
        letters = "".join(re.findall(r"\b\w\b", notes[0])) if "for all" in line else ""
        for sign, residual in Parser(relation).residuals():
            residuals.append((sign, each(residual, letters, scope).ravel()))
    return sense, parsed(formulas[sense][0])(scope).item(), residuals


def each(residual, letters, scope):
    return family(residual, letters, scope)[0] if letters else residual(scope)


# From LaTeX to the plain notation: first whole words, and then groups from the inside out.
_WORDS = {
    r"\quad {}": "",
    r"\quad ": "",
    r" \qquad ": "   ",
    r"\left": "",
    r"\right": "",
    r"\lVert ": "||",
    r"\rVert": "||",
    r"\,": " ",
    r";\ ": "; ",
    r"\cdot": "*",
    r"\odot": ".*",
    r"\oslash": "./",
    r"\le ": "<= ",
    r"\ge ": ">= ",
    r"\succeq": ">>",
    r"\infty": "inf",
    r"\times": "x",
    r"\mathbf{1}_": "1_",
    r"\mathbf{0}_": "0_",
    r" \mathbf{1}": "",
    r"\mathbf{1}": "1",
    "^*": "*",
    r"\_": "_",
    "{:}": ":",
}
_GROUPS = {
    r"\^\\top (?=[\w(\[])": "'",
    r"\^\\top": "'",
    r"\\text\{([^{}]*)\}": r"\1",
    r"\\\{([^{}]*)\\\}": lambda found: str(_listed(found[1])),
    r"\\frac\{([^{}]*)\}\{([^{}]*)\}": r"((\1)/(\2))",
    r"\\sqrt\{([^{}]*)\}": r"sqrt(\1)",
    r"\^\{([^{}]*)\}": r"^(\1)",
    r"(?<=[a-z])(?<!frac)(?<!sqrt)(?<!text)\{(\([^{}]*\))\}": r"\1",
    r"\\(?!frac|sqrt|text|top|dots)([A-Za-z]+)": r"\1",
}


def _listed(indices):
    """Return the numbers in a set such as 0,2,...,8."""
    *first, last = [int(k) for k in indices.split(",") if k != r"\dots"]
    if r"\dots" not in indices:
        return [*first, last]
    step = first[1] - first[0] if len(first) > 1 else 1
    return list(range(first[0], last + step, step))


def plain(latex, names=()):
    """Return LaTeX in the plain notation. `names` tell a symbol's own digits from an index."""

    def subscript(found):
        stem, parts = found.groups()
        digits, _, rest = parts.partition(",")
        star = "*" * stem.endswith("*")
        for name in (stem.rstrip("*") + link + digits + star for link in ("", "_")):
            if name in names:
                return f"{name}[{rest}]" if rest else name
        if stem in ("||", "sum", "max", "min", "K", "0", "1") or re.fullmatch(LETTERS, parts):
            return f"{stem}_({parts})" if " x " in parts else f"{stem}_{parts}"
        return f"{stem}[{parts}]"

    text = reduce(lambda text, pair: text.replace(*pair), _WORDS.items(), latex)
    rules = _GROUPS | {r"([A-Za-z]+\*?|\|\||.)_\{([^{}]*)\}": subscript}
    for _ in range(latex.count("{") + 1):
        text = reduce(lambda text, rule: re.sub(*rule, text), rules.items(), text)
    return text


def latex_sections(latex, names):
    """Return the objective and the constraints of a typeset problem as `sections` would."""
    found = {}
    for row in latex.splitlines()[1:-1]:
        head, formula = row.removesuffix(r" \\").removeprefix("&").split(" &&")
        if head == r"\text{where}":
            break
        lines = found.setdefault(plain(head) or list(found)[-1], [])
        formula = formula[1:-1]  # without the braces around it
        if formula.startswith(r"\quad"):
            lines[-1] += " " + formula
        else:
            lines.append(formula)
    return {head: [plain(line, names) for line in lines] for head, lines in found.items()}
