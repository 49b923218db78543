"""Differential evolution of the conditions of all cases at once, and selection among the evaluated points."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sorbflow.inference.predictor import Predictor
from sorbflow.numerics.differential_evolution import RANDOM_SEARCH_TRIALS, minimize_differential_evolution
from sorbflow.physics.constraints import get_monotonic_axes
from sorbflow.planning.goals import LIMIT_PENALTY, Goal
from sorbflow.planning.search_region import SearchRegion

# The number of points that one search may predict, shared among its cases.
EVALUATION_BUDGET = 60_000
# A prediction costs more where monotonicity is enforced, so the budget is divided by this.
MONOTONIC_COST_FACTOR = 4
# A prediction's cost grows with the training rows, so beyond this many the budget falls in proportion.
FULL_BUDGET_ROW_COUNT = 400
EVALUATIONS_PER_INDIVIDUAL = 30
POPULATION_SIZE_RANGE = (6, 30)
GENERATION_COUNT_RANGE = (2, 50)
# Costs are relative to the goal, so this is far below the error of any model.
COST_TOLERANCE = 1e-3
# Added to the cost of points that are far from the data or precipitate. It outweighs LIMIT_PENALTY.
DOMAIN_PENALTY = 1e3 * LIMIT_PENALTY

# The weights of q and E in each scalarised problem of a Pareto search.
PARETO_WEIGHTS = np.array([[1, 0.02], [0.75, 0.25], [0.5, 0.5], [0.25, 0.75], [0.02, 1]])
# The reference point of the scalarisation, in units of the largest absolute initial cost.
IDEAL_COST = -1.5
# Offsets that keep a divisor above zero.
COST_SCALE_OFFSET = 1e-12
FRONT_RANGE_OFFSET = 1e-300

MAX_OPTIMA = 3
MAX_FRONT_POINTS = 12
# Two optima are distinct if some factor differs by this fraction of its range.
MIN_SEPARATION = 0.25


class Candidates(NamedTuple):
    """One case's evaluated points that are allowed.

    Attributes:
        points: The points, of shape (rows, factors).
        positions: The coordinates of their conditions, which are projected onto the case's span.
        costs: Their costs, of shape (rows, objectives).
    """

    points: np.ndarray
    positions: np.ndarray
    costs: np.ndarray


class _Evaluation(NamedTuple):
    """The fields of `Candidates`, and what decides if a point is allowed, by problem and point."""

    points: np.ndarray
    positions: np.ndarray
    costs: np.ndarray
    distance: np.ndarray
    ph_excess: np.ndarray


class _PointEvaluator:
    """Evaluates points of `region`. Rounding and projection make most of them repeat, so it caches them."""

    def __init__(self, goal: Goal, region: SearchRegion) -> None:
        self._goal = goal
        self._region = region
        # The distance, the pH excess and the costs, by the case and the values of its factors.
        self._cache: dict[tuple[float, ...], np.ndarray] = {}

    def evaluate_points(self, problem_cases: np.ndarray, points: np.ndarray) -> _Evaluation:
        """Evaluate `points`, of shape (problems, points, factors)."""
        region = self._region
        shape = points.shape[:2]
        case_index = np.repeat(problem_cases, shape[1])
        rows = region.decode_points(case_index, points.reshape(len(case_index), -1))
        keys = list(map(tuple, np.column_stack([case_index, rows[region.factors]]).tolist()))
        if new_rows := {key: index for index, key in enumerate(keys) if key not in self._cache}:
            new_index = list(new_rows.values())
            new_results = self._evaluate_rows(case_index[new_index], rows.iloc[new_index])
            self._cache.update(zip(new_rows, new_results, strict=True))
        results = np.array([self._cache[key] for key in keys]).reshape(*shape, -1)
        return _Evaluation(
            points=points.copy(),
            positions=region.encode_rows(case_index, rows).reshape(points.shape),
            costs=results[..., 2:],
            distance=results[..., 0],
            ph_excess=results[..., 1],
        )

    def _evaluate_rows(self, case_index: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
        distance = self._goal.predictor.domain.compute_distance(rows)
        ph_excess = self._region.compute_ph_excess(case_index, rows)
        costs = self._goal.compute_costs(rows, self._region.comparison_counts[case_index])
        return np.column_stack([distance, ph_excess, costs])


def search_conditions(goal: Goal, region: SearchRegion, anywhere: bool, seed: int) -> list[Candidates]:
    """Return the candidates of each case of `region`.

    Args:
        goal: The costs to minimise.
        region: The cases and their bounds.
        anywhere: Whether points outside the training domain are allowed.
        seed: The seed of the evolution.
    """
    case_count = len(region.cases)
    # A problem is one case under one weighting of the objectives.
    weightings = PARETO_WEIGHTS if goal.name == "pareto" else np.ones((1, 1))
    problem_cases = np.repeat(np.arange(case_count), len(weightings))
    problem_weights = np.tile(weightings, (case_count, 1))[:, None]

    evaluator = _PointEvaluator(goal, region)
    initial = evaluator.evaluate_points(np.arange(case_count), region.initial_points)
    initial_distance = np.where(initial.ph_excess > 0, np.inf, initial.distance)
    threshold = np.inf if anywhere else goal.predictor.domain.distance_threshold_
    max_distance = _compute_max_distance(initial_distance, threshold)[problem_cases]
    cost_scale = np.ones(1)
    if goal.limit is None:
        cost_scale = np.abs(initial.costs).max(axis=1, keepdims=True)[problem_cases] + COST_SCALE_OFFSET
    evaluations = []

    def compute_scalar_cost(points: np.ndarray) -> np.ndarray:
        points, positions, costs, distance, ph_excess = evaluator.evaluate_points(problem_cases, points)
        violation = np.maximum(distance - max_distance, 0) + ph_excess
        evaluations.append((points, positions, costs, violation == 0))
        # Unlike a weighted sum, the weighted Chebyshev distance finds the non-convex parts of a front too.
        chebyshev_distance = (problem_weights * (costs / cost_scale - IDEAL_COST)).max(axis=2)
        return np.where(violation > 0, DOMAIN_PENALTY + violation, chebyshev_distance)

    population_size, generations = _allocate_budget(goal.predictor, len(problem_cases))
    bounds_shape = (len(problem_cases), len(region.factors))
    minimize_differential_evolution(
        compute_scalar_cost,
        np.zeros(bounds_shape),
        np.ones(bounds_shape),
        population_size,
        generations,
        np.random.default_rng(seed),
        initial_population=region.initial_points[problem_cases],
        tolerance=COST_TOLERANCE,
    )

    # The population may be smaller than the initial points, of which at least one is allowed.
    compute_scalar_cost(region.initial_points[problem_cases])
    points, positions, costs, is_allowed = (
        np.concatenate(arrays, axis=1) for arrays in zip(*evaluations, strict=True)
    )
    masks = [is_allowed & (problem_cases == case)[:, None] for case in range(case_count)]
    return [Candidates(points[mask], positions[mask], costs[mask]) for mask in masks]


def select_optima(candidates: Candidates) -> np.ndarray:
    """Return the best distinct `candidates`, or with two objectives their Pareto front, best first."""
    order = np.lexsort(candidates.costs.T[::-1])
    points = candidates.points[order]
    costs = candidates.costs[order]
    if costs.shape[1] == 2:
        return points[_sample_pareto_front(costs)]
    return points[_select_distinct_points(candidates.positions[order], costs[:, 0])]


def _compute_max_distance(initial_distance: np.ndarray, threshold: float) -> np.ndarray:
    """Return the allowed distance from the data, of shape (cases, 1).

    Fixed values may put every point beyond `threshold`. The limit is then just above the smallest distance.
    """
    min_distance = initial_distance.min(axis=1, keepdims=True)
    return np.where(min_distance > threshold, np.hypot(min_distance, threshold), threshold)


def _allocate_budget(predictor: Predictor, problem_count: int) -> tuple[int, int]:
    """Return the population size and the number of generations."""
    schema = predictor.schema
    is_monotonic = any(get_monotonic_axes(schema, target) for target in schema.modelled_targets)
    budget = EVALUATION_BUDGET / MONOTONIC_COST_FACTOR if is_monotonic else EVALUATION_BUDGET
    budget /= max(len(predictor.training_targets) / FULL_BUDGET_ROW_COUNT, 1)
    problem_budget = budget / problem_count
    population_size = int(np.clip(problem_budget / EVALUATIONS_PER_INDIVIDUAL, *POPULATION_SIZE_RANGE))
    evaluations_per_generation = population_size + RANDOM_SEARCH_TRIALS
    generations = int(np.clip(problem_budget / evaluations_per_generation, *GENERATION_COUNT_RANGE))
    return population_size, generations


def _sample_pareto_front(sorted_costs: np.ndarray) -> np.ndarray:
    """Return the indices of non-dominated rows of `sorted_costs`, evenly spaced along the front."""
    second_costs = sorted_costs[:, 1]
    previous_minimum = np.minimum.accumulate(np.r_[np.inf, second_costs[:-1]])
    front_index = np.flatnonzero(second_costs < previous_minimum)
    front = sorted_costs[front_index]
    steps = np.abs(np.diff(front, axis=0)) / (np.ptp(front, axis=0) + FRONT_RANGE_OFFSET)
    arc_length = np.cumsum(np.r_[0, steps.sum(axis=1)])
    even_lengths = np.linspace(0, arc_length[-1], MAX_FRONT_POINTS)
    nearest_index = np.abs(arc_length - even_lengths[:, None]).argmin(axis=1)
    return front_index[np.unique(nearest_index)]


def _select_distinct_points(points: np.ndarray, sorted_costs: np.ndarray) -> np.ndarray:
    """Return the indices of the best distinct points that meet the limit; if none does, of the best."""
    is_eligible = sorted_costs < LIMIT_PENALTY / 2
    is_eligible[0] = True
    selected: list[int] = []
    while is_eligible.any() and len(selected) < MAX_OPTIMA:
        index = int(is_eligible.argmax())
        selected.append(index)
        is_eligible &= np.abs(points - points[index]).max(axis=1) >= MIN_SEPARATION
    return np.array(selected)
