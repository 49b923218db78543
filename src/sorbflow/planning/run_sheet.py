"""The run sheet of a new study, and the study file that reads it once its results are filled in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from sorbflow.config.study import STUDY_FORMAT, Layout, parse_study
from sorbflow.datasets.binding import bind_schema
from sorbflow.datasets.study_names import choose_study_name
from sorbflow.datasets.tolerances import DEFAULT_TOLERANCES
from sorbflow.exceptions import InputError
from sorbflow.io.column_roles import infer_column_role
from sorbflow.io.headers import append_unit, normalize_name, split_header
from sorbflow.io.numbers import clean_cell
from sorbflow.io.tables import read_table
from sorbflow.io.writers import encode_workbook, write_csv
from sorbflow.physics.precipitation import compute_onset_ph, format_onsets
from sorbflow.physics.schema import Schema
from sorbflow.planning.design_points import KINDS, SPACE_FILLING, make_coded_points
from sorbflow.planning.factors import Factor, FixedCondition, RangeLike, parse_factor, parse_fixed_condition
from sorbflow.utils.filesystem import write_atomically, write_text
from sorbflow.utils.text import format_list

RUN_HEADER = "Run"
REMOVAL_HEADER = "E (%)"
SHEET_SUFFIXES = (".xlsx", ".csv")
# Planned levels stay distinct if they are at least this many tolerances apart.
MIN_LEVEL_SEPARATION = 2

type Condition = Factor | FixedCondition


@dataclass
class RunSheet:
    """The result of `make_run_sheet`.

    Attributes:
        table: The runs in the order in which to do them, with empty result columns.
        study: The keys of the study that reads `table`, without `name` and `data`.
        notes: What was assumed, and warnings.
        description: One line that names the design and its seed.
        study_path: The study file, once `write_run_sheet` has written it.
    """

    table: pd.DataFrame
    study: dict[str, Any]
    notes: list[str]
    description: str
    study_path: Path | None = None


def make_run_sheet(
    factor_ranges: Mapping[str, RangeLike],
    kind: str,
    fixed_values: Mapping[str, float | str],
    responses: Sequence[str],
    run_count: int | None,
    center_runs: int | None,
    seed: int,
) -> RunSheet:
    """Plan a study. No file is written. The parameters are those of `sorbflow.design`.

    Raises:
        InputError: A range, a unit or a count is invalid, or two columns have one header or one role.
    """
    factors = [parse_factor(name, bounds) for name, bounds in factor_ranges.items()]
    constants = [parse_fixed_condition(name, value) for name, value in fixed_values.items()]
    coded_points = make_coded_points(kind, len(factors), run_count, center_runs, np.random.default_rng(seed))
    conditions: list[Condition] = [*factors, *constants]
    roles = _collect_roles(conditions)
    result_headers = list(map(clean_cell, responses)) or [_choose_result_header(roles)]
    _check_distinct_headers([RUN_HEADER, *(condition.header for condition in conditions), *result_headers])

    table = pd.DataFrame({RUN_HEADER: np.arange(1, len(coded_points) + 1)})
    for factor, coded_levels in zip(factors, coded_points.T, strict=True):
        table[factor.header] = _decode_factor(factor, coded_levels, kind)
    for constant in constants:
        table[constant.header] = constant.value
    table[result_headers] = np.nan
    study = _describe_study(table, conditions, roles, result_headers)
    schema = _bind_study(study, table.fillna(1))
    description = f"A {kind} design of {len(table)} runs, in a random order with the seed {seed}."
    notes = [description, *_describe_columns(schema, factors), *_describe_precipitation(schema, table)]
    return RunSheet(table, study, notes, description)


def write_run_sheet(sheet: RunSheet, path: Path) -> None:
    """Write the table of `sheet` to `path`, an .xlsx or .csv file, and its study file beside it.

    Raises:
        InputError: `path` has another suffix, or one of the two files exists.
    """
    if path.suffix.lower() not in SHEET_SUFFIXES:
        raise InputError(f"The output {path} must end in {' or '.join(SHEET_SUFFIXES)}. Rename it.")
    study_path = path.with_suffix(".yaml")
    for existing_path in filter(Path.exists, (path, study_path)):
        raise InputError(f"{existing_path} exists, and the design would replace it. Choose another output.")
    name, name_notes = choose_study_name(path, Layout(), path.parent)
    study_text = StringIO()
    study_text.write(f"# {sheet.description}\n")
    YAML().dump({"format": STUDY_FORMAT, "name": name, "data": path.name} | sheet.study, study_text)

    if path.suffix.lower() == ".csv":
        write_csv(sheet.table, path)
    else:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(encode_workbook({"runs": sheet.table}))
    write_text(study_path, study_text.getvalue())
    sheet.notes += name_notes
    sheet.study_path = study_path


def _collect_roles(conditions: list[Condition]) -> dict[str, str]:
    """Return the header of each role among `conditions`."""
    roles: dict[str, str] = {}
    for condition in conditions:
        if condition.role in roles:
            raise InputError(
                f"{roles[condition.role]!r} and {condition.header!r} are both the {condition.role}. Keep one."
            )
        if condition.role:
            roles[condition.role] = condition.header
    if "dose" in roles and "mass" in roles:
        raise InputError(f"{roles['dose']!r} and {roles['mass']!r} both set the dose. Keep one.")
    if "mass" in roles and "volume" not in roles:
        raise InputError(
            f'{roles["mass"]!r} is a mass, and the dose also needs the volume. Add --fix "volume=50 mL".'
        )
    if "mass" not in roles:
        # The mass balance has no use for a volume alone, which then is a feature.
        roles.pop("volume", None)
    return roles


def _choose_result_header(roles: dict[str, str]) -> str:
    """Return Ce in the unit of c0, from which the other outcomes follow, or the removal if c0 is unknown."""
    return append_unit("Ce", split_header(roles["c0"])[1]) if "c0" in roles else REMOVAL_HEADER


def _check_distinct_headers(headers: list[str]) -> None:
    names = list(map(normalize_name, headers))
    for header, name in zip(headers, names, strict=True):
        if not name or names.count(name) > 1:
            raise InputError(
                f"The header {header!r} is empty or names two columns of the run sheet. Rename it."
            )


def _decode_factor(factor: Factor, coded_levels: np.ndarray, kind: str) -> np.ndarray:
    values = factor.decode_levels(coded_levels, is_symmetric=kind != SPACE_FILLING)
    level_count = KINDS[kind].level_count
    step_count = round((factor.high - factor.low) / factor.step)
    if min(len(np.unique(values)), step_count + 1) < level_count:
        raise InputError(
            f"{factor.header!r} from {factor.low:g} to {factor.high:g} in steps of {factor.step:g} has too "
            f"few levels: a {kind} design needs {level_count}. Widen the range, or give a finer step, as "
            "LOW:HIGH:STEP."
        )
    is_whole = np.array_equal(values, values.round())
    return values.astype(int) if is_whole else values


def _describe_study(
    table: pd.DataFrame, conditions: list[Condition], roles: dict[str, str], result_headers: list[str]
) -> dict[str, Any]:
    """Return the keys of the study that reads `table`."""
    roles = dict(roles)
    targets = {}
    kinds = {header: infer_column_role(header).kind for header in result_headers}
    for header, kind in kinds.items():
        if kind == "ce" and "c0" in roles and list(kinds.values()) == ["ce"]:
            # With no target named, q and E are derived.
            roles["ce"] = header
        elif kind in ("uptake", "removal"):
            targets[header] = {"quantity": kind}
        else:
            targets[header] = {"quantity": "concentration" if kind == "ce" else "other"}
    keys = {
        "roles": roles,
        "features": [condition.header for condition in conditions if condition.header not in roles.values()],
        "targets": targets,
        "tolerance": dict(_find_tolerances(table, roles)),
    }
    return {key: value for key, value in keys.items() if value}


def _find_tolerances(table: pd.DataFrame, roles: dict[str, str]) -> Iterator[tuple[str, float]]:
    """Yield a tolerance for each role whose planned levels the default one could merge."""
    for role, header in roles.items():
        if role not in DEFAULT_TOLERANCES:
            continue
        levels = np.unique(table[header].to_numpy(float))
        if (np.diff(DEFAULT_TOLERANCES[role].to_positions(levels)) < MIN_LEVEL_SEPARATION).any():
            yield role, float(f"{np.diff(levels).min() / (2 * MIN_LEVEL_SEPARATION):.3g}")


def _bind_study(study: dict[str, Any], filled_table: pd.DataFrame) -> Schema:
    """Return the schema of `study`, so that an error in it is reported before any flask is run."""
    parsed_study = parse_study(study, "design", Path(), "the design")
    return bind_schema(parsed_study, read_table(filled_table, parsed_study))


def _describe_columns(schema: Schema, factors: list[Factor]) -> Iterator[str]:
    uses = [f"{factor.header} as {factor.role or 'a feature'}" for factor in factors]
    target_names = format_list(target.name for target in schema.targets)
    yield f"The study reads {', '.join(uses)}, and predicts {target_names}."
    missing = [role for role in ("c0", "dose") if not schema.has_role(role)]
    if missing:
        examples = {"c0": '--fix "c0=50 mg/L"', "dose": '--fix "dose=1 g/L"'}
        yield (
            f"Without {' and '.join(missing)} there is no mass balance, so q and E do not give each other. "
            f"To have one, add {' '.join(examples[role] for role in missing)}, with your values."
        )


def _describe_precipitation(schema: Schema, table: pd.DataFrame) -> Iterator[str]:
    if not schema.has_role("ph"):
        return
    if not schema.has_role("metal"):
        yield 'Precipitation was not checked. For a metal, name it, as in --fix "metal=Pb(II)".'
        return
    runs = table[schema.get_role_values("ph", table) > compute_onset_ph(schema, table)]
    if len(runs):
        yield (
            f"In {len(runs)} of {len(table)} runs ({format_list(runs[RUN_HEADER])}) the metal may "
            f"precipitate as its hydroxide, which would pass for adsorption: {format_onsets(schema, runs)}. "
            "Lower the pH range, or add flasks without sorbent."
        )
