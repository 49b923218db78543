"""The optimal operating conditions as a table, with the warnings that apply to them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sorbflow.exceptions import InputError
from sorbflow.inference.concentration import find_minimum_ce
from sorbflow.inference.distribution import PredictiveDistribution
from sorbflow.inference.predictor import OUTSIDE_DOMAIN, PREDICTION_SUFFIXES, Predictor
from sorbflow.physics.precipitation import add_precipitation_column
from sorbflow.physics.schema import Schema
from sorbflow.planning.goals import Goal, parse_goal
from sorbflow.planning.search import search_conditions, select_optima
from sorbflow.planning.search_region import SearchRegion, build_search_region
from sorbflow.utils.text import format_conditions, format_count, format_list

MEETS_LIMIT = "meets_limit"
LIMIT_RTOL = 1e-9


@dataclass
class OptimizationResult:
    """The optima of every material, the best material first.

    Attributes:
        table: A row for each optimum: its inputs, its predictions, and its `rank` within its material.
        case_labels: The name of each row's material.
        plot_axes: The quantities on a plot's x and y axes. Only a Pareto front has an x.
        notes: Warnings for the user.
    """

    table: pd.DataFrame
    case_labels: pd.Series
    plot_axes: tuple[str | None, str]
    notes: list[str]


def optimize_conditions(
    predictor: Predictor,
    goal_name: str | None,
    fix: dict[str, list[Any]],
    bounds: dict[str, list[Any]],
    limit: str | float | None,
    target: str | None,
    anywhere: bool,
    seed: int,
) -> OptimizationResult:
    """Return the optimal operating conditions for each tested material.

    Args:
        predictor: The predictor to optimise.
        goal_name: `q`, `E` or `pareto`; with a limit, `dose` or `time`. None selects a default.
        fix: A list of one value for each fixed input, in the input's unit.
        bounds: The lower and upper bound of each bounded input.
        limit: The maximum Ce, such as "0.1 mg/L", or a number in the unit of c0.
        target: The header of the target to optimise. None selects the first.
        anywhere: Whether conditions outside the training domain are allowed.
        seed: The seed of the search.

    Raises:
        InputError: An option is invalid, or the data cannot support the goal.
    """
    schema = predictor.schema
    notes = list(predictor.caveats)
    goal = parse_goal(predictor, goal_name, limit, target)
    validate_constraints(fix, bounds)
    fixed = {name: values[0] for name, values in fix.items()}
    region = build_goal_region(goal, fixed, bounds, anywhere, notes)
    case_index, conditions = _find_optimal_conditions(goal, region, anywhere, seed)
    notes += region.notes

    comparison_counts = region.comparison_counts[case_index]
    table = pd.concat([conditions, predictor.predict_columns(conditions, comparison_counts)], axis=1)
    distribution = predictor.predict_distribution(conditions, goal.target)
    uptake_name, removal_name = _add_derived_targets(schema, distribution, comparison_counts, table)
    if goal.limit:
        ce_name = goal.ce_target.name
        table[_get_prediction_columns(ce_name)] = distribution.compute_interval(
            goal.ce_target, comparison_counts
        ).T
        _add_limit_column(goal, table, anywhere, notes)
        notes += _describe_constant_goal(goal, region, fixed)
        plot_axes: tuple[str | None, str] = (None, ce_name)
    elif goal.name == "pareto":
        plot_axes = (removal_name, uptake_name)
    else:
        plot_axes = (None, uptake_name if goal.name == "q" else removal_name)
    add_precipitation_column(schema, table, notes)
    if outside_count := int(table[OUTSIDE_DOMAIN].sum()):
        notes.append(
            f"{outside_count} of {len(table)} rows lie outside the tested conditions. "
            "Check them in the flask."
        )
    table = table.assign(rank=table.groupby(case_index).cumcount() + 1)
    return OptimizationResult(table, make_case_labels(schema, region, conditions), plot_axes, notes)


def try_default_optimization(predictor: Predictor, seed: int) -> tuple[OptimizationResult | None, str]:
    """Return the optima of the default goal without constraints, or None and the input error, if any."""
    # Where Ce is an input, the optimum is always the highest Ce.
    if predictor.schema.get_role_input("ce"):
        return None, ""
    try:
        optima = optimize_conditions(
            predictor, goal_name=None, fix={}, bounds={}, limit=None, target=None, anywhere=False, seed=seed
        )
    except InputError as error:
        return None, str(error)
    return optima, ""


def validate_constraints(fix: dict[str, list[Any]], bounds: dict[str, list[Any]]) -> None:
    """Raise `InputError` unless each of `fix` is one value, and each of `bounds` a range of another input."""
    for name, values in bounds.items():
        is_range = len(values) == 2 and not isinstance(values[0], str) and values[0] <= values[1]
        if not is_range or name in fix:
            raise InputError(
                f"The bounds of {name!r} must be two numbers, LOW:HIGH, of an input that is not fixed."
            )
    for name, values in fix.items():
        if len(values) != 1:
            raise InputError(f"{name!r} can be fixed at one value only. To give a range, use --bound.")


def build_goal_region(
    goal: Goal,
    fixed: dict[str, Any],
    bounds: dict[str, list[Any]],
    anywhere: bool,
    notes: list[str],
    *,
    new_combinations: bool = False,
) -> SearchRegion:
    """Return the search region of `goal`. The restrictions that a limit imposes are appended to `notes`."""
    domain = goal.predictor.domain
    if not goal.limit:
        return build_search_region(domain, fixed, bounds, anywhere, new_combinations=new_combinations)

    c0_name = domain.schema.get_role_input("c0")
    if c0_name and c0_name not in fixed and c0_name not in bounds:
        c0 = domain.table[c0_name]
        default_c0 = float(c0.mode().iloc[-1] if c0.duplicated().any() else c0.median())
        fixed = fixed | {c0_name: default_c0}
        notes.append(
            f"{c0_name} is held at {default_c0:g}, its usual value in the data. "
            "Give your own water's with --fix."
        )
    region = build_search_region(domain, fixed, bounds, anywhere, new_combinations=new_combinations)
    _check_limit_below_c0(goal, region)
    # New experiments may reach a Ce below the lowest that was measured.
    return region if new_combinations else _drop_unsupported_cases(goal, region, notes)


def _check_limit_below_c0(goal: Goal, region: SearchRegion) -> None:
    """Raise `InputError` if the untreated water of every case already meets the limit."""
    rows = region.cases.assign(**dict(zip(region.factors, region.upper.T, strict=True)))
    c0 = goal.predictor.bind_targets(rows).get_balance(goal.ce_target).to_scored(np.zeros(len(rows)))
    if (goal.convert_limit(rows) >= c0).all():
        c0_text = f"{c0.max():g} {goal.ce_target.unit.text}".strip()
        raise InputError(
            f"The limit is not below c0 ({c0_text}), so the water meets it without a sorbent. "
            "Give a lower limit, or your own water's c0 with --fix."
        )


def _drop_unsupported_cases(goal: Goal, region: SearchRegion, notes: list[str]) -> SearchRegion:
    """Return `region` without the cases whose metal was never measured at or below the limit."""
    schema = goal.predictor.schema
    minimum_ce = find_minimum_ce(goal.predictor, goal.ce_target, region.cases)
    is_supported = goal.convert_limit(region.cases) >= minimum_ce
    if is_supported.all():
        return region

    metals = schema.get_role_labels("metal", region.cases)
    minimum_by_metal = dict(zip(metals[~is_supported], minimum_ce[~is_supported], strict=True))
    unit = schema.roles["c0"].unit.text
    minima = format_list(f"{value:.3g} {unit} {metal}".strip() for metal, value in minimum_by_metal.items())
    reason = (
        f"The limit is below the lowest Ce that was measured ({minima}), "
        "so the data cannot say what meets it."
    )
    if not is_supported.any():
        raise InputError(f"{reason} Give a higher limit, or add experiments that reach it.")
    notes.append(f"{reason} Those metals are left out.")
    return region.select_cases(is_supported)


def _find_optimal_conditions(
    goal: Goal, region: SearchRegion, anywhere: bool, seed: int
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the case index and the inputs of each optimum, the best case first."""
    candidates = search_conditions(goal, region, anywhere, seed)
    best_costs = [case_candidates.costs[:, 0].min() for case_candidates in candidates]
    case_order = np.argsort(best_costs, kind="stable")
    optima = [select_optima(candidates[case]) for case in case_order]
    case_index = np.repeat(case_order, [len(points) for points in optima])
    return case_index, region.decode_points(case_index, np.vstack(optima))


def make_case_labels(schema: Schema, region: SearchRegion, conditions: pd.DataFrame) -> pd.Series:
    """Name each row's material by its labels, or by all its inputs if the labels are ambiguous."""
    material_inputs = [name for name in schema.input_names if name not in region.factors]
    if not material_inputs:
        return pd.Series([""] * len(conditions))
    columns = [name for name in material_inputs if name in schema.categorical_names]
    if not columns or region.cases.duplicated(columns).any():
        columns = material_inputs
    rows = [row for _, row in conditions[columns].iterrows()]
    if columns[0] in schema.categorical_names:
        return pd.Series([", ".join(map(str, row)) for row in rows])
    return pd.Series([format_conditions(row) for row in rows])


def _get_prediction_columns(name: str) -> list[str]:
    return [f"{name}_{suffix}" for suffix in PREDICTION_SUFFIXES]


def _add_derived_targets(
    schema: Schema, distribution: PredictiveDistribution, comparison_counts: np.ndarray, table: pd.DataFrame
) -> tuple[str, str]:
    """Add to `table` whichever of q and E the model lacks, and return the names of q and E."""
    target = distribution.target
    names_by_quantity = {linked.quantity: linked.name for linked in schema.get_linked_targets(target)}
    for quantity in ("uptake", "removal"):
        if derived := schema.make_derived_target(target, quantity):
            interval = distribution.compute_interval(derived, comparison_counts)
            table[_get_prediction_columns(derived.name)] = interval.T
            names_by_quantity[quantity] = derived.name
    return names_by_quantity.get("uptake", target.name), names_by_quantity.get("removal", target.name)


def _describe_constant_goal(goal: Goal, region: SearchRegion, fixed: dict[str, Any]) -> list[str]:
    """Return a note if the dose or time to minimise has a single supported value in some case."""
    name = region.schema.get_role_input(goal.name) or region.schema.get_role_input("mass")
    if name not in region.factors or name in fixed:
        return []
    is_constant = (region.lower == region.upper)[:, region.factors.index(name)]
    if not is_constant.any():
        return []
    return [
        f"For {format_count(int(is_constant.sum()), 'material')}, {name} was not minimised: "
        "only one value was tested at these conditions."
    ]


def _add_limit_column(goal: Goal, table: pd.DataFrame, anywhere: bool, notes: list[str]) -> None:
    """Add `MEETS_LIMIT` to `table`, which has the columns of Ce, and explain in `notes` where it is False."""
    ce_target = goal.ce_target
    upper_ce = table[f"{ce_target.name}_high"].to_numpy()
    is_below_limit = upper_ce <= goal.convert_limit(table) * (1 + LIMIT_RTOL)
    is_unsupported = is_below_limit & table[OUTSIDE_DOMAIN].to_numpy() & (not anywhere)
    table[MEETS_LIMIT] = is_below_limit & ~is_unsupported
    if failure_count := int((~is_below_limit).sum()):
        best_upper_ce = f"{upper_ce[~is_below_limit].min():.3g} {ce_target.unit.text}".strip()
        notes.append(
            "The data does not show that the limit can be met for "
            f"{format_count(failure_count, 'material')}. Each has a row with the nearest that can be: "
            f"at best {best_upper_ce}, at the cautious end of the interval."
        )
    if is_unsupported.any():
        notes.append(
            f"The limit does not count as met in {format_count(int(is_unsupported.sum()), 'row')}, "
            "because no experiment supports the given values. --anywhere accepts the extrapolation."
        )
