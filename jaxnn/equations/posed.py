"""An equation in the form, and on the rules, that suit a dictionary."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray

from jaxnn.core.checks import is_single, to_device
from jaxnn.dictionaries.fourier import FourierDictionary
from jaxnn.dictionaries.ridge import RidgeDictionary
from jaxnn.domains.boundary import Rule, boundary_rule, interior_rule
from jaxnn.domains.mesh import Mesh
from jaxnn.domains.quadrature import Quadrature
from jaxnn.equations import assembly
from jaxnn.equations.axes import AxisResidual
from jaxnn.equations.estimate import Estimate, HeldOutResidual
from jaxnn.equations.exact import Piece
from jaxnn.equations.forms import Sampled
from jaxnn.equations.galerkin import Galerkin
from jaxnn.equations.ritz import Ritz
from jaxnn.equations.rules import Sizes, unaligned_rule
from jaxnn.networks.activations import Activation, ReLU
from jaxnn.problems.function import require_fitting_rule
from jaxnn.problems.objective import Objective
from jaxnn.problems.problem import Problem, Split

NORM_POINTS, MEAN_POINTS = 4096, 2**16
# The estimate solves for more atoms than the result has, on this share of its points.
ESTIMATE_SHARE = 0.25
ESTIMATE_STABILISATION = 3e-3


class Posed(Problem):
    """`equation` as a Ritz energy, with exact inner products on `pieces`, or as a residual."""

    equation: Any
    dictionary: Any
    quadrature: Quadrature | None
    pieces: tuple[Piece, ...]
    form: str = eqx.field(static=True)

    def __init__(
        self,
        equation: Any,
        dictionary: Any,
        form: str | None = None,
        quadrature: Quadrature | None = None,
        projects: bool = True,
    ) -> None:
        if form not in (None, "ritz", "residual"):
            raise ValueError(f'form must be "ritz", "residual" or None, got {form!r}')
        if quadrature is not None:
            require_fitting_rule(quadrature, equation.domain)
        self.equation, self.dictionary, self.quadrature = equation, dictionary, quadrature
        self.form = form or self._best_form(projects)
        if self.form == "ritz" and not projects:
            raise ValueError(
                "a Ritz energy needs OrthogonalGreedy(); other methods take only equations that "
                "have a residual form"
            )
        equation.order_of(self.form)
        exact = self.form == "ritz" and self._power is not None and quadrature is None
        self.pieces = equation.pieces() if exact else ()

    @property
    def dimension(self) -> int:
        return self.equation.dimension

    @property
    def order(self) -> int:
        return self.equation.order_of(self.form)

    @property
    def most_neurons(self) -> int | None:
        return None if self.quadrature is None else len(self.quadrature.weights)

    @property
    def samples_products(self) -> bool:
        return not self.pieces

    def rows(self, capacity: int) -> int:
        copies = 1 if self.pieces or self.form == "residual" else 1 + self.dimension**self.order
        sizes = self._sizes(capacity)
        return copies * sizes.interior + sizes.boundary

    def splits(self, capacities: Sequence[int], key: PRNGKeyArray) -> Iterator[Split]:
        keys, domain = list(jax.random.split(key, 8)), self.equation.domain
        floats, validity = self.equation.floats(keys[4])
        setting = None
        for sizes in map(self._sizes, capacities):
            training = self._sampled(sizes, keys[0], 0, self.quadrature)
            if setting is None:
                setting = assembly.setting_of(training, domain, self.dictionary, floats, validity)
            count = max(2 * NORM_POINTS // max(self.dimension, 2), 256)
            few = self._on(interior_rule(domain, count, keys[5], None), count // 4, keys[5], None)
            stage = self._residuals if self.form == "residual" else self._energies
            split = stage(sizes, training, setting, assembly.norm_of(few, setting), keys)
            if floats:
                split = _centred(split, interior_rule(domain, MEAN_POINTS, keys[6], 0), setting)
            yield split

    def _energies(self, sizes: Sizes, data: Sampled, setting: Any, norm: Any, keys: Any) -> Split:
        energy = lambda data: self._energy(sizes, data, setting)
        training, other = energy(data), energy(self._sampled(sizes, keys[2], 2))
        judge = None if self.pieces else energy(self._sampled(sizes, keys[1], 1))
        shared = (norm.terms, setting.output_scale, norm)
        validation = Estimate(*shared, training, judge, keys[3], False)
        test = Estimate(*shared, other, None, keys[7], False)
        return Split(setting.frame, training, validation, test, training)

    def _residuals(self, sizes: Sizes, data: Sampled, setting: Any, norm: Any, keys: Any) -> Split:
        residual = lambda data: assembly.residual_of(
            data, setting, to_device(sizes.fineness), False
        )
        held_out, other = (residual(self._sampled(sizes, keys[i], i)) for i in (1, 2))
        complete = solver = None
        if self._power is not None and "ritz" in self.equation.forms:
            complete = solver = self._finish(sizes, data, setting, keys[3], 1)
            if self.dimension > 2:
                solver = self._finish(sizes, data, setting, keys[7], ESTIMATE_SHARE)
        validation = HeldOutResidual(held_out.terms, setting.output_scale, norm)
        accurate = self._power is None or self.dimension == 1 or is_single()
        shared = (norm.terms, setting.output_scale, norm)
        test = Estimate(*shared, other, None, keys[7], accurate, solver)
        training = residual(data)
        if not accurate and self.dimension > 2:
            training = AxisResidual(training.terms, training.output_scale)
        return Split(setting.frame, training, validation, test, complete)

    def _finish(
        self, sizes: Sizes, data: Sampled, setting: Any, key: PRNGKeyArray, share: float
    ) -> Objective:
        """What sets the coefficients of the atoms that a residual chose, on a larger rule."""
        fineness = to_device(sizes.fineness)
        if self.quadrature is not None:
            return assembly.residual_of(data, setting, fineness, True)

        def galerkin(count: int) -> Any:
            rules = self._on(self._rule(count, key, None), count // 2, key, None)
            return assembly.residual_of(rules, setting, fineness, True)

        count, more = sizes.finishing(share), sizes.finishing(share, all_atoms=False)
        if self.dimension <= 2:
            rules = self._on(self._rule(count, key, 0), sizes.boundary, key, 0)
            return self._energy(sizes, rules, setting)
        final = galerkin(count)
        if more == count or not isinstance(final, Galerkin):
            return final
        if share == 1:
            return dataclasses.replace(final, finer=galerkin(more))
        if self.dimension == 3:  # Here atoms come near enough to dependence to upset a thin rule.
            return dataclasses.replace(final, stabilisation=ESTIMATE_STABILISATION)
        return final

    def _energy(self, sizes: Sizes, data: Sampled, setting: Any) -> Ritz:
        noise = sizes.noise(len(data.rule.weights), self.equation.order)
        fineness, noise = jax.tree.map(to_device, (sizes.fineness, noise))
        return assembly.energy_of(data, setting, self.pieces, fineness, noise)

    def _sampled(self, sizes: Sizes, key: PRNGKeyArray, variant: int, given: Any = None) -> Sampled:
        # A residual is small, so any points measure it well. An energy needs a rule of high order.
        kind = None if self.form == "residual" else variant
        if given is None:
            rule = self._rule(sizes.interior, key, kind)
        else:
            rule = Rule(given.points, given.weights / given.weights.sum())
        on_mesh = isinstance(self.equation.domain, Mesh)
        return self._on(rule, sizes.boundary, key, variant if on_mesh else kind)

    def _rule(self, count: int, key: PRNGKeyArray, variant: int | None) -> Rule:
        rule = interior_rule if self._is_smooth else unaligned_rule
        return rule(self.equation.domain, count, key, variant)

    def _on(self, rule: Rule, count: int, key: PRNGKeyArray, variant: int | None) -> Sampled:
        boundary = boundary_rule(self.equation.domain, count, key, variant)
        return self.equation.sampled(rule, boundary, self.form == "residual")

    def _sizes(self, capacity: int) -> Sizes:
        exact = bool(self.pieces)
        return Sizes(capacity, self.dimension, self.form, exact, self._is_smooth, self._power)

    @property
    def _power(self) -> int | None:
        ridges = isinstance(self.dictionary, RidgeDictionary)
        activation = self.dictionary.activation if ridges else None
        return activation.k if isinstance(activation, ReLU) else None

    @property
    def _is_smooth(self) -> bool:
        """Whether the atoms are known to be smooth, which those that a user writes are not."""
        if isinstance(self.dictionary, RidgeDictionary):
            return not isinstance(self.dictionary.activation, ReLU | Activation)
        return isinstance(self.dictionary, FourierDictionary)

    def _best_form(self, projects: bool) -> str:
        forms = self.equation.forms
        if len(forms) == 1:
            return next(iter(forms))
        if not projects:
            return "residual"
        # At the corners of a mesh a solution may lack the second derivatives of the residual.
        regular = not isinstance(self.equation.domain, Mesh)
        exact = self.quadrature is None and self.equation.pieces()
        kinked = (self._power or 0) >= forms["residual"] and not exact
        return "residual" if regular and (self._is_smooth or kinked) else "ritz"


def _centred(split: Any, rule: Rule, setting: Any) -> Split:
    """`split` with its final solution, and the one that measures it, shifted to mean zero."""
    final, test = split.complete or split.training, split.test
    solver = assembly.with_mean_zero(test.solver or test.reference, rule, setting)
    complete = assembly.with_mean_zero(final, rule, setting)
    return split._replace(complete=complete, test=dataclasses.replace(test, solver=solver))
