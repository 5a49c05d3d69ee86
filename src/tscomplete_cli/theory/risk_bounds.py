"""The risk bounds of Alquier, Marie and Rosier (2021), with the constants of their proofs.

Each bounds the mean squared error of the estimated trend with probability 1 − α, for d series of T
steps with n observations, τ basis functions and rank k. This module does not import NumPy.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from tscomplete_cli.errors import UsageError
from tscomplete_cli.model.trend.options import DEFAULT_MAX_RANK, check_sobolev
from tscomplete_cli.options import HelpGroup, Option, OptionSet, ValueType

# With every input in this range, no product in a bound overflows, and no divisor underflows.
MIN_INPUT, MAX_INPUT = 1e-50, 1e50
_DEFAULT_ALPHA = 0.05

_COUNT = ValueType.from_range(int, 1, MAX_INPUT)
_POSITIVE = ValueType.from_range(float, MIN_INPUT, MAX_INPUT)
_NONNEGATIVE = ValueType.from_range(float, 0, MAX_INPUT)
_AT_LEAST_ONE = ValueType.from_range(float, 1, MAX_INPUT)
_PROBABILITY = ValueType.from_range(float, MIN_INPUT, 1, excluded=(1,))
_size = partial(Option, HelpGroup.SIZES)
_assumption = partial(Option, HelpGroup.ASSUMPTIONS)
_query = partial(Option, HelpGroup.WRITING)


@dataclass(frozen=True)
class Assumptions(OptionSet):
    """The constants of equation (3) and of Assumptions 3.1 to 3.3."""

    m0: Annotated[float, _assumption("M0", _POSITIVE, "At least τ times the largest coefficient of the trend.")] = 1.0
    m_eps: Annotated[float, _assumption("M", _NONNEGATIVE, "A bound on the dependent noise ε.")] = 1.0
    v_xi: Annotated[float, _assumption("V", _NONNEGATIVE, "A bound on the variance of the observation error ξ.")] = 1.0
    c_xi: Annotated[float, _assumption("C", _POSITIVE, "The scale of the tails of ξ.")] = 1.0
    """The scale in the Bernstein condition on the higher moments of ξ."""
    phi: Annotated[float, _assumption("PHI", _AT_LEAST_ONE, "The mixing constant of ε: 1 if it is independent.")] = 1.0
    c_pi: Annotated[
        float, _assumption("C", _AT_LEAST_ONE, "The largest sampling probability of a cell, relative to the mean.")
    ] = 1.0

    def compute_constants(self) -> dict[str, float]:
        """Return the proofs' constants, each keyed by the statement of the paper that defines it.

        m_Λ cancels from every bound, so it is taken as 1.
        """
        m0, m_eps, v_xi, c_xi = self.m0, self.m_eps, self.v_xi, self.c_xi
        c_61 = 4 * max(4 * m0**2, 4 * v_xi, 4 * m_eps**2, 2 * (m_eps * self.phi) ** 2 * self.c_pi)
        inverse_lambda = 16 * m0 * max(m0, m_eps, c_xi)
        c_641 = 32 * max(c_61, inverse_lambda)
        c_642 = 4 * (math.sqrt(v_xi) + v_xi / (2 * c_xi) + m_eps + 3 * m0)
        c_34 = 5 * c_641 + 72 * m0 * c_xi + 9 * c_642 * m0
        c_pen = 2 * max(c_61, inverse_lambda)
        return {
            "c_6.1": c_61,
            "lambda_star": 1 / inverse_lambda,
            "c_6.4,1": c_641,
            "c_6.4,2": c_642,
            "c_3.4": c_34,
            "c_pen": c_pen,
            "c_4.1,1": 4 * c_34 + 16 * c_pen + 72 * m0 * c_xi,
            "c_4.1,2": 9 * c_642 * m0,
        }


@dataclass(frozen=True)
class BoundInputs(OptionSet):
    """The problem sizes and optional queries. The field names are also JSON fields."""

    series: Annotated[int, _size("D", _COUNT, "The number of series, d.")]
    rank: Annotated[int, _size("K", _COUNT, "The rank of the trend, k.")]
    observations: Annotated[int, _size("N", _COUNT, "The number of observations, n.")]
    tau: Annotated[int | None, _size("TAU", _COUNT, "The number of basis functions, τ.")] = None
    """None means 2 N_opt + 1, and requires `sobolev`."""
    steps: Annotated[int | None, _size("T", _COUNT, "The number of time steps, for the gain over τ = T.")] = None
    max_rank: Annotated[
        int | None, _size("K", _COUNT, f"The largest rank tried, for Theorem 4.1 (default {DEFAULT_MAX_RANK}).")
    ] = None
    alpha: Annotated[
        float, _size("A", _PROBABILITY, f"The probability that a bound fails (default {_DEFAULT_ALPHA}).")
    ] = _DEFAULT_ALPHA
    sigma: Annotated[
        float | None,
        _query(
            "S",
            _NONNEGATIVE,
            "The standard deviation of ε + ξ in the practical estimate (default: from --m-eps and --v-xi).",
        ),
    ] = None
    sobolev: Annotated[
        tuple[float, float] | None,
        _query("BETA L", _POSITIVE, "Add N_opt and the bound for smoothness BETA and radius L."),
    ] = None
    target: Annotated[
        float | None, _query("MSE", _POSITIVE, "Add the number of observations that this error requires.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sobolev(self.sobolev)
        self._validate_sizes()

    def _validate_sizes(self) -> None:
        d, k, tau, n = self.series, self.rank, self.tau or self.rank, self.observations
        if k > (max_k := min(d, tau)):
            raise UsageError(f"--rank must be at most min(--series, --tau) = {max_k}, got {k}")
        if self.max_rank and self.max_rank < k:
            raise UsageError(f"--max-rank must be at least --rank {k}, got {self.max_rank}")
        if n < max(d, tau, 2):
            raise UsageError(
                f"--observations must be at least {max(d, tau, 2)}, because the theorems require n ≥ max(d, τ), got {n}"
            )
        if self.steps and self.steps < tau:
            raise UsageError(f"--steps must be at least --tau {tau}, got {self.steps}")
        if self.steps and n > d * self.steps:
            raise UsageError(f"--observations must be at most --series × --steps = {d * self.steps}, got {n}")


@dataclass(frozen=True)
class RiskBounds:
    """The bounds for one problem. Methods take τ and n as arguments so that either can vary."""

    inputs: BoundInputs
    assumptions: Assumptions

    def __post_init__(self) -> None:
        if self.inputs.sobolev and 2 * self.optimal_harmonic_count >= self.inputs.observations:
            raise UsageError(
                f"--sobolev gives N_opt = {self.optimal_harmonic_count}, but the theorems require "
                "n ≥ 2 N_opt + 1; lower its L, or raise --observations"
            )

    @property
    def tau(self) -> int:
        return self.inputs.tau or 2 * self.optimal_harmonic_count + 1

    @property
    def max_rank(self) -> int:
        """k*, the largest candidate rank in Theorem 4.1."""
        default = min(DEFAULT_MAX_RANK, self.inputs.series, self.tau)
        return self.inputs.max_rank or max(default, self.inputs.rank)

    @property
    def sigma(self) -> float:
        max_sigma = math.sqrt(self.assumptions.m_eps**2 + self.assumptions.v_xi)
        return max_sigma if self.inputs.sigma is None else self.inputs.sigma

    @property
    def _c_34(self) -> float:
        return self.assumptions.compute_constants()["c_3.4"]

    @property
    def _sobolev_constant(self) -> float:
        """c_β,L = L² / (2π)^(2β). The paper states only that it exists.

        By Parseval's identity, the harmonics above N have a mean square of at most c_β,L N^(−2β).
        """
        assert self.inputs.sobolev
        beta, radius = self.inputs.sobolev
        return float(radius**2 / (2 * math.pi) ** (2 * beta))

    @property
    def optimal_harmonic_count(self) -> int:
        """N_opt = ⌈(3 c_β,L β n / (c_3.4 k log n))^(1 / (2β + 1))⌉, from the paper's section 3."""
        assert self.inputs.sobolev
        beta, n = self.inputs.sobolev[0], self.inputs.observations
        variance_term = self._c_34 * self.inputs.rank * math.log(n) / n
        optimum = (3 * self._sobolev_constant * beta / variance_term) ** (1 / (2 * beta + 1))
        return max(1, math.ceil(float(optimum)))

    def compute_rate(self, tau: int, n: int) -> float:
        """Return the rate of convergence, k (d + τ) log(n) / n."""
        return self.inputs.rank * (self.inputs.series + tau) * math.log(n) / n

    def compute_risk_bound(self, tau: int, n: int) -> float:
        """Return Theorem 3.4 for a known rank, with no bias: c_3.4 (rate + log(4 / α) / n)."""
        return self._c_34 * (self.compute_rate(tau, n) + math.log(4 / self.inputs.alpha) / n)

    def compute_selection_bound(self, tau: int, n: int) -> float:
        """Return Theorem 4.1 for a selected rank, evaluated at the true rank, which has no bias.

        That is c_4.1,1 (4 rate + log(4 k* / α) / n) + c_4.1,2 √(d τ) / n².
        """
        c = self.assumptions.compute_constants()
        confidence_term = math.log(4 * self.max_rank / self.inputs.alpha) / n
        remainder = c["c_4.1,2"] * math.sqrt(self.inputs.series * tau) / n**2
        return c["c_4.1,1"] * (4 * self.compute_rate(tau, n) + confidence_term) + remainder

    def count_parameters(self, tau: int) -> int:
        """Return k (d + τ − k). Each adds σ² / n to the mean squared error of least squares."""
        rank = min(self.inputs.rank, tau)
        return rank * (self.inputs.series + tau - rank)

    def build_summary(self) -> dict[str, Any]:
        """Return the fields of `bound --json`."""
        inputs, tau, n = self.inputs, self.tau, self.inputs.observations
        risk_bound, trivial_bound = self.compute_risk_bound(tau, n), 4 * self.assumptions.m0**2
        derived_inputs = {"tau": tau, "max_rank": self.max_rank, "sigma": self.sigma}
        return {
            "risk_bound": risk_bound,
            "selection_bound": self.compute_selection_bound(tau, n),
            "trivial_bound": trivial_bound,
            "above_trivial": risk_bound > trivial_bound,
            "practical_estimate": self.sigma**2 * self.count_parameters(tau) / n,
            "rate": self.compute_rate(tau, n),
            "gain": self._compare_with_identity(inputs.steps) if inputs.steps else None,
            "sobolev": self._summarize_sobolev(inputs.sobolev[0]) if inputs.sobolev else None,
            "target": self._find_required_observations(inputs.target) if inputs.target else None,
            "constants": self.assumptions.compute_constants(),
            "inputs": vars(inputs) | derived_inputs | vars(self.assumptions),
        }

    def _compare_with_identity(self, step_count: int) -> dict[str, float]:
        """Return the factor by which each error grows without temporal structure, at τ = T."""
        n, tau = self.inputs.observations, self.tau
        return {
            "risk_bound": self.compute_risk_bound(step_count, n) / self.compute_risk_bound(tau, n),
            "practical_estimate": self.count_parameters(step_count) / self.count_parameters(tau),
        }

    def _summarize_sobolev(self, beta: float) -> dict[str, float]:
        """Return Theorem 3.4 at N = N_opt, including its bias term 3 c_β,L N^(−2β)."""
        N, n = self.optimal_harmonic_count, self.inputs.observations
        bias, exponent = 3 * self._sobolev_constant / N ** (2 * beta), 1 / (2 * beta + 1)
        factor = (beta ** (-2 * beta * exponent) + 2 * beta**exponent) * 3**exponent
        return {
            "c_beta_L": self._sobolev_constant,
            "c_1": max(factor * self._c_34 ** (2 * beta * exponent), self._c_34),
            "N_opt": N,
            "tau": 2 * N + 1,
            "bias": bias,
            "risk_bound": bias + self.compute_risk_bound(2 * N + 1, n),
            "rate": (self.inputs.rank * math.log(n) / n) ** (2 * beta * exponent),
        }

    def _find_required_observations(self, error: float) -> dict[str, float]:
        """Return the smallest n at which Theorem 3.4, and the practical estimate, reach `error`."""
        # log(n) / n decreases for n ≥ 3. `bisect` does not apply, since n can exceed sys.maxsize.
        high = max(self.inputs.series, self.tau, 3)
        low = high - 1
        while self.compute_risk_bound(self.tau, high) > error:
            low, high = high, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            is_sufficient = self.compute_risk_bound(self.tau, middle) <= error
            low, high = (low, middle) if is_sufficient else (middle, high)
        practical = math.ceil(round(self.sigma**2 * self.count_parameters(self.tau) / error, 6))
        return {
            "error": error,
            "observations_proved": high,
            "observations_practical": max(practical, self.count_parameters(self.tau)),
        }
