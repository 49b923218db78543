"""Differential evolution with the four modifications of hSADE (Fertu and others 2022, Processes).

Arrays have the shape (problems, individuals, genes): several problems evolve at once, and one call of the
cost function evaluates them all. Each individual carries two control genes after those of its problem: the
mutation factor F and the crossover rate Cr.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# (F, Cr): their bounds, and their values without self-adaptation.
CONTROL_LOWER = (0.1, 0.0)
CONTROL_UPPER = (1.0, 1.0)
FIXED_CONTROLS = (0.5, 0.9)

# Indices along the gene axis.
PROBLEM_GENES = slice(None, -2)
CONTROL_GENES = slice(-2, None)
MUTATION_FACTOR = slice(-2, -1)
CROSSOVER_RATE = slice(-1, None)

PARENT_COUNT = 3
CONVERGENCE_GENERATIONS = 8
LOCAL_OPTIMIZER_PROBABILITY = 0.5
RANDOM_SEARCH_TRIALS = 8
# The range of log10 of a random search's radius, as a fraction of the width of the bounds.
RANDOM_SEARCH_LOG_RADIUS = (-4, -0.5)

type CostFunction = Callable[[np.ndarray], np.ndarray]
type LocalOptimizer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class EvolutionOptions:
    """The modifications of hSADE. With all four disabled, the algorithm is the classic DE/rand/1/bin.

    Attributes:
        opposition: The opposite of each random individual also competes for the first generation.
        ordered_mutation: The three parents of a mutant are sorted by cost.
        self_adaptation: F and Cr evolve with the other genes.
        local_search: The best individual is refined after each generation.
    """

    opposition: bool = True
    ordered_mutation: bool = True
    self_adaptation: bool = True
    local_search: bool = True


class EvolutionResult(NamedTuple):
    """The result for each problem.

    Attributes:
        best: The genes of the best individual, of shape (problems, genes).
        history: The lowest cost at the start and after each generation, of shape (problems, generations + 1).
    """

    best: np.ndarray
    history: np.ndarray


def minimize_differential_evolution(
    cost: CostFunction,
    lower: np.ndarray,
    upper: np.ndarray,
    population_size: int,
    generations: int,
    rng: np.random.Generator,
    local_optimizer: LocalOptimizer | None = None,
    initial_population: np.ndarray | None = None,
    options: EvolutionOptions = EvolutionOptions(),
    tolerance: float | None = None,
) -> EvolutionResult:
    """Minimise `cost` within bounds, for several independent problems at once.

    Args:
        cost: Maps genes of shape (problems, individuals, genes) to costs of shape (problems, individuals).
            A NaN cost counts as infinite.
        lower: Lower bounds, of shape (problems, genes). The population has their dtype.
        upper: Upper bounds, of the same shape.
        population_size: The number of individuals for each problem.
        generations: The maximum number of generations.
        rng: The source of all random draws.
        local_optimizer: Maps one individual's genes to improved genes. If given, it replaces the random
            local search with probability `LOCAL_OPTIMIZER_PROBABILITY`.
        initial_population: Individuals that compete with the random ones for the first generation, of shape
            (problems, individuals, genes).
        options: Which modifications of hSADE are enabled.
        tolerance: The evolution stops early once no problem's cost has fallen by more than this in
            `CONVERGENCE_GENERATIONS`.
    """
    solver = _Solver(cost, lower, upper, rng, options)
    solver.initialize_population(population_size, initial_population)
    history = [solver.costs.min(axis=1)]
    for _ in range(generations):
        solver.evolve_generation()
        if options.local_search:
            solver.refine_best(local_optimizer)
        history.append(solver.costs.min(axis=1))
        if tolerance is not None and _has_converged(history, tolerance):
            break
    best = solver.population[np.arange(len(lower)), solver.costs.argmin(axis=1), PROBLEM_GENES]
    return EvolutionResult(best, np.array(history).T)


def _has_converged(history: list[np.ndarray], tolerance: float) -> bool:
    if len(history) <= CONVERGENCE_GENERATIONS:
        return False
    return bool(np.all(history[-1] >= history[-1 - CONVERGENCE_GENERATIONS] - tolerance))


class _Solver:
    """A population with its costs, and the operators that update them."""

    def __init__(
        self,
        cost: CostFunction,
        lower: np.ndarray,
        upper: np.ndarray,
        rng: np.random.Generator,
        options: EvolutionOptions,
    ) -> None:
        self.cost = cost
        self.lower = _append_control_bounds(lower, CONTROL_LOWER)
        self.upper = _append_control_bounds(upper, CONTROL_UPPER)
        self.rng = rng
        self.options = options
        self.problem_index = np.arange(len(lower))[:, None]

    def initialize_population(self, population_size: int, initial_population: np.ndarray | None) -> None:
        candidates = self._sample_individuals(population_size)
        if self.options.opposition:
            candidates = np.hstack([candidates, self.lower + self.upper - candidates])
        if initial_population is not None:
            controls = self._sample_individuals(initial_population.shape[1])[..., CONTROL_GENES]
            given = np.dstack([initial_population, controls]).clip(self.lower, self.upper)
            candidates = np.hstack([candidates, given])
        candidate_costs = self._compute_costs(candidates)
        selected = np.argsort(candidate_costs, axis=1, kind="stable")[:, :population_size]
        self.population = candidates[self.problem_index, selected]
        self.costs = candidate_costs[self.problem_index, selected]

    def evolve_generation(self) -> None:
        if not self.options.self_adaptation:
            self.population[..., CONTROL_GENES] = FIXED_CONTROLS
        mutants = self._make_mutants()
        from_mutant = self._sample_crossover_mask()
        trials = np.where(from_mutant, self._enforce_bounds(mutants), self.population)
        trial_costs = self._compute_costs(trials)
        accepted = trial_costs <= self.costs
        self.population[accepted] = trials[accepted]
        self.costs[accepted] = trial_costs[accepted]

    def refine_best(self, local_optimizer: LocalOptimizer | None) -> None:
        """Replace each problem's best individual if a local search finds a lower cost."""
        best_index = (self.problem_index, self.costs.argmin(axis=1)[:, None])
        best = self.population[best_index]
        if local_optimizer and self.rng.random() < LOCAL_OPTIMIZER_PROBABILITY:
            optimized = np.array([local_optimizer(genes) for genes in best[:, 0, PROBLEM_GENES]])
            trials = np.dstack([optimized[:, None], best[..., CONTROL_GENES]])
        else:
            trials = self._sample_neighbors(best)
        trials = trials.clip(self.lower, self.upper)
        trial_costs = self._compute_costs(trials)
        trial_index = (self.problem_index, trial_costs.argmin(axis=1)[:, None])
        improved = trial_costs[trial_index] < self.costs[best_index]
        self.population[best_index] = np.where(improved[..., None], trials[trial_index], best)
        self.costs[best_index] = np.minimum(trial_costs[trial_index], self.costs[best_index])

    def _compute_costs(self, individuals: np.ndarray) -> np.ndarray:
        # fmin replaces NaN with infinity.
        return np.fmin(self.cost(individuals[..., PROBLEM_GENES]), np.inf)

    def _sample_individuals(self, count: int) -> np.ndarray:
        problem_count, _, gene_count = self.lower.shape
        fractions = self.rng.random((problem_count, count, gene_count), dtype=self.lower.dtype)
        return self.lower + (self.upper - self.lower) * fractions

    def _sample_neighbors(self, individuals: np.ndarray) -> np.ndarray:
        log_radius = self.rng.uniform(*RANDOM_SEARCH_LOG_RADIUS, (1, RANDOM_SEARCH_TRIALS, 1))
        radius = 10 ** log_radius.astype(self.lower.dtype)
        offsets = 2 * self._sample_individuals(RANDOM_SEARCH_TRIALS) - self.lower - self.upper
        return individuals + radius * offsets

    def _make_mutants(self) -> np.ndarray:
        problem_count, size, _ = self.population.shape
        # Adding the identity sorts an individual last, so that it is never its own parent.
        sort_keys = self.rng.random((problem_count, size, size)) + np.eye(size)
        parents = sort_keys.argsort(axis=2)[..., :PARENT_COUNT]
        if self.options.ordered_mutation:
            parent_costs = self.costs[self.problem_index[..., None], parents]
            parents = np.take_along_axis(parents, parent_costs.argsort(axis=2), axis=2)
        base, middle, worst = (
            self.population[self.problem_index, parents[..., rank]] for rank in range(PARENT_COUNT)
        )
        return base + self.population[..., MUTATION_FACTOR] * (middle - worst)

    def _sample_crossover_mask(self) -> np.ndarray:
        """Return which genes a trial takes from its mutant. At least one problem gene always is."""
        problem_count, size, gene_count = self.population.shape
        mask = self.rng.random(self.population.shape, dtype=np.float32) < self.population[..., CROSSOVER_RATE]
        forced_gene = self.rng.integers(gene_count - len(FIXED_CONTROLS), size=(problem_count, size))
        mask[self.problem_index, np.arange(size), forced_gene] = True
        return mask

    def _enforce_bounds(self, mutants: np.ndarray) -> np.ndarray:
        """Clip the problem genes. F and Cr are resampled in place: clipping would trap them at a bound."""
        controls = mutants[..., CONTROL_GENES]
        lower = self.lower[..., CONTROL_GENES]
        upper = self.upper[..., CONTROL_GENES]
        out_of_bounds = (controls < lower) | (controls > upper)
        controls[...] = np.where(out_of_bounds, self.rng.uniform(lower, upper, controls.shape), controls)
        return np.minimum(np.maximum(mutants, self.lower), self.upper)


def _append_control_bounds(bounds: np.ndarray, control_bounds: tuple[float, float]) -> np.ndarray:
    """Return `bounds` followed by `control_bounds`, of shape (problems, 1, genes + 2)."""
    extended = np.hstack([bounds, np.tile(control_bounds, (len(bounds), 1))])
    return extended[:, None].astype(bounds.dtype)
