"""Where a model stands among Sei's classes, with a counterexample for each that it misses."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import product

import numpy as np

from rareratio.base.display import Summary, Table
from rareratio.base.types import Array
from rareratio.theory.combiner import Combiner
from rareratio.theory.copulas import Copula, MaxStable
from rareratio.theory.links import Link

#: Far above the rounding of any built-in family, and of users' formulas at moderate points.
_TOLERANCE = 1e-7
_POINTS = 300
MOST_GROUPS = 12
_GRID_POINTS = 20_000
_LEAST_MASS = -1e-11


@dataclass(frozen=True)
class Verdict:
    """One answer; it is true in an ``if`` when the property holds.

    `holds` is None if the question does not apply. A "no" has the `point` at which `reason` shows.
    A "yes" that is not `exact` means only that a numerical search found no counterexample.
    """

    holds: bool | None
    exact: bool = True
    reason: str = ""
    point: tuple[float, ...] | None = None

    def __bool__(self) -> bool:
        return bool(self.holds)


@dataclass(frozen=True, repr=False)
class Classification:
    """Five verdicts on a model. Archimedean copulas are the quasi-linear models."""

    model: str
    n_groups: int
    detectable: Verdict
    true_copula: Verdict
    archimedean: Verdict
    max_stable: Verdict
    equivariant: Verdict

    def summary(self) -> Summary:
        """The verdicts as a table."""
        names = [field.name for field in fields(self)][2:]
        verdicts = [getattr(self, name) for name in names]
        columns = {
            "property": [name.replace("_", " ") for name in names],
            "holds": [{True: "yes", False: "no", None: "n/a"}[each.holds] for each in verdicts],
            "why": [
                v.reason or ("known" if v.exact else "no counterexample found") for v in verdicts
            ],
            "at": [_text(each.point) if each.point else "" for each in verdicts],
        }
        return Summary(
            self.model, {"groups": self.n_groups}, {"classes": Table("Classes", columns)}
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _text(point: Array | tuple[float, ...]) -> str:
    return "(" + ", ".join(f"{value:.7g}" for value in point) + ")"


def inner_points(n_groups: int) -> Array:
    """Fixed (n, K) points of the unit cube, short enough to type back in."""
    return np.random.default_rng(0).uniform(0.02, 0.98, (_POINTS, n_groups)).round(2)


def compared(found: Array, wanted: Array, points: Array, reason: str) -> Verdict:
    """Whether two sides agree. `reason` has two places, for their values at the worst point."""
    gaps = np.where(found == wanted, 0.0, np.abs(found - wanted) / (1 + np.abs(wanted)))
    worst = int(np.argmax(np.nan_to_num(gaps, nan=np.inf)))
    if gaps[worst] <= _TOLERANCE:
        return Verdict(True, exact=False)
    values = (f"{side[worst]:.7g}" for side in (found, wanted))
    return Verdict(False, reason=reason.format(*values), point=tuple(points[worst].tolist()))


def _first_failure(*verdicts: Verdict) -> Verdict:
    return next((verdict for verdict in verdicts if not verdict), verdicts[-1])


def detectable(combine: Combiner, n_groups: int) -> Verdict:
    """Definition 1 for a predictor; for a copula, the boundary conditions that it stands for."""
    u = inner_points(n_groups)
    chosen = np.arange(n_groups) == (np.arange(len(u)) % n_groups)[:, None]
    if isinstance(combine, Copula):
        # A hazard that is finite, yet leaves u at 0, reaches the formula with the others intact.
        grounded = np.exp(-np.exp(combine.pool(np.where(chosen, 7, np.log(-np.log(u))).T, 0).value))
        alone = np.where(chosen, u, 1.0)
        return _first_failure(
            compared(grounded, 0 * grounded, np.where(chosen, 0, u), "C(u) is {}, not {}"),
            compared(combine(alone), u[chosen], alone, "C(u) is {}, not {}"),
        )
    z = (10 * u - 5).round(1)
    cases = [
        (np.where(chosen, np.inf, z), np.inf + u[chosen]),
        (np.where(chosen, z, -np.inf), z[chosen]),
    ]
    return _first_failure(
        *(
            compared(combine.pool(at.T.copy(), 0).value, wanted, at, "Q(z) is {}, not {}")
            for at, wanted in cases
        )
    )


def true_copula(copula: Copula, n_groups: int) -> Verdict:
    """Whether every box has non-negative mass. The point is the lower corner of a bad one."""
    known = copula.is_true(n_groups)
    if known:
        return Verdict(True)
    for edges in _grids(n_groups):
        corners = np.stack(np.meshgrid(*edges, indexing="ij"), axis=-1)
        mass = copula(corners.reshape(-1, n_groups)).reshape(corners.shape[:-1])
        for axis in range(n_groups):
            mass = np.diff(mass, axis=axis)
        worst = np.unravel_index(np.argmin(np.nan_to_num(mass)), mass.shape)
        if mass[worst] < _LEAST_MASS:
            upper = _text(corners[tuple(np.add(worst, 1))])
            reason = f"the box up to {upper} has mass {mass[worst]:.3g}"
            return Verdict(False, reason=reason, point=tuple(corners[worst].tolist()))
    if known is None:
        return Verdict(True, exact=False)
    return Verdict(False, reason="known, though the negative mass is too slight to show in doubles")


def _grids(n_groups: int) -> list[list[Array]]:
    """Edges along each axis: even ones, then ones that crowd towards either corner."""
    count = max(int(_GRID_POINTS ** (1 / n_groups)), 2)
    steps = np.linspace(0, 1, count)
    grids: list[list[Array]] = [[steps.round(3)] * n_groups]
    for side, least in product((1, 0), (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)):
        near = np.append(0, np.geomspace(least, 0.9, count - 1)).round(7)
        grids.append([1 - near[::-1] if side else near] * n_groups)
    return grids


def archimedean(copula: Copula, n_groups: int) -> Verdict:
    """By Ling's theorem: one associative rule joins all groups, and lowers C, but not to 0."""

    def pair(first: Array, second: Array) -> Array:
        return copula(np.column_stack([first, second, np.ones((len(first), n_groups - 2))]))

    u = inner_points(n_groups)
    values, level = copula(u), np.repeat(u[:, :1], n_groups, axis=1)
    if (values == 0).any() and (copula.pool(np.log(-np.log(u.T)), 0).value == np.inf).any():
        point = tuple(u[np.argmax(values == 0)].tolist())
        return Verdict(False, reason="C(u) is 0 inside the cube", point=point)
    if copula.log_term(np.zeros(1)) is not None:
        return Verdict(True)
    folded = u[:, 0]
    for column in u.T[1:]:
        folded = pair(column, folded)
    a, b, c = (triples := inner_points(3)).T
    idle = np.isclose(copula(level), u[:, 0], rtol=1e-12, atol=0)
    point = tuple(level[np.argmax(idle)].tolist())
    return _first_failure(
        Verdict(not idle.any(), reason="C(u) equals min(u), so no generator adds up", point=point),
        compared(
            values, folded, u, "C(u) is {}, but {} when joined two at a time in another order"
        ),
        compared(
            pair(pair(a, b), c),
            pair(a, pair(b, c)),
            triples,
            "C(C(u1, u2), u3) is {}, C(u1, C(u2, u3)) {}",
        ),
    )


def max_stable(copula: Copula, n_groups: int) -> Verdict:
    """Whether ``C(u) = C(u ** (1 / n)) ** n``."""
    if isinstance(copula, MaxStable):
        return Verdict(True)
    u = inner_points(n_groups)
    return _first_failure(
        *(
            compared(
                copula(u), copula(u ** (1 / n)) ** n, u, f"C(u) is {{}}, C(u^(1/{n}))^{n} {{}}"
            )
            for n in (2, 3, 100)
        )
    )


def equivariant(predictor: Callable[[Array], Array], link: Link, n_groups: int) -> Verdict:
    """Whether ``Q(z + c) = Q(z) + c``, at scores where Q is unique."""
    z = link.quantile(inner_points(n_groups) / 2 + 0.05).round(2)
    verdicts = []
    for shift in (-0.05, -0.5, -3.0):
        moved, wanted = predictor(z + shift), predictor(z) + shift
        kept = (z.min(axis=1) + shift > link.support[0]) & ~(wanted - shift >= link.support[1])
        if kept.any():
            reason = f"Q(z - {-shift:g}) is {{}}, Q(z) - {-shift:g} {{}}"
            verdicts.append(compared(moved[kept], wanted[kept], z[kept], reason))
    return _first_failure(Verdict(True, exact=False), *verdicts)
