import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc
from support import C0, DOSE, ROLES, TIME, E, Q, fit_predictor, make_dataset, make_kinetics, run_command

import sorbflow
from sorbflow.exceptions import InputError
from sorbflow.inference.serialization import save_predictor
from sorbflow.parallel.executor import Executor
from sorbflow.physics.ions import compute_precipitation_ph
from sorbflow.pipeline.optima import compute_optima, load_optima

AREA = "BET area (m2/g)"
CE = "left in solution (mg/L)"
AREA_BY_SORBENT = {"peel": 100.0, "char": 400.0}


def compute_true_removal(table):
    """The fraction removed. It peaks at pH 5, and increases with the area, the dose and the time."""
    ph_factor = np.exp(-(((table["pH"] - 5) / 2) ** 2))
    capacity = table[AREA] / 2 * ph_factor * table[DOSE] * table[TIME] / (30 + table[TIME])
    return capacity / (capacity + table[C0])


def compute_true_uptake(table):
    return compute_true_removal(table) * table[C0] / table[DOSE]


@pytest.fixture(scope="module")
def predictor():
    points = qmc.scale(qmc.LatinHypercube(4, rng=0).random(240), [20, 1, 2, 10], [100, 5, 8, 180])
    table = pd.DataFrame(points, columns=[C0, DOSE, "pH", TIME]).assign(sorbent=["peel", "char"] * 120)
    table[AREA] = table["sorbent"].map(AREA_BY_SORBENT)
    remaining_fraction = (1 - compute_true_removal(table)) * np.random.default_rng(0).normal(1, 0.01, 240)
    table[Q] = (1 - remaining_fraction) * table[C0] / table[DOSE]
    dataset = make_dataset(table, roles=ROLES | {"sorbent": "sorbent", "metal": "Pb"}, features=[AREA])
    return fit_predictor(dataset, "gp", response="partition")


@pytest.mark.parametrize(
    ("goal", "compute_truth", "true_optimum"),
    [("q", compute_true_uptake, {C0: 100, DOSE: 1}), ("E", compute_true_removal, {C0: 20, DOSE: 5})],
)
def test_optimum_is_near_the_true_optimum_and_obeys_the_mass_balance(
    predictor, goal, compute_truth, true_optimum
):
    table = sorbflow.optimize(predictor, goal=goal).table

    best_rows = table[table["rank"] == 1]
    optimal_rows = best_rows.assign(**true_optimum, **{"pH": 5, TIME: 180})
    assert (compute_truth(best_rows) > 0.95 * compute_truth(optimal_rows)).all()
    assert table[f"{E}_pred"].to_numpy() == pytest.approx(100 * table[f"{Q}_pred"] * table[DOSE] / table[C0])
    assert (table[f"{Q}_high"] <= table[C0] / table[DOSE] * (1 + 1e-9)).all()
    assert not table["outside_domain"].any()
    assert table[AREA].equals(table["sorbent"].map(AREA_BY_SORBENT))
    assert table["sorbent"].value_counts().tolist() == [3, 3]


def test_the_stored_optima_of_a_report_equal_those_of_optimize(predictor, tmp_path):
    expected = sorbflow.optimize(predictor).table
    without_files, _ = load_optima(tmp_path, predictor, seed=0)
    with compute_optima(tmp_path, predictor, 0, Executor(1)):
        pass
    stored, error = load_optima(tmp_path, predictor=None, seed=0)

    assert not error
    pd.testing.assert_frame_equal(stored.table, expected)
    pd.testing.assert_frame_equal(without_files.table, expected)
    assert stored.case_labels.tolist() == expected["sorbent"].tolist()
    assert (stored.notes, stored.plot_axes) == (without_files.notes, without_files.plot_axes)


def test_pareto_front_has_no_dominated_point(predictor):
    table = sorbflow.optimize(predictor, goal="pareto", fix={"sorbent": "PEEL"}).table

    assert len(table) > 5
    assert set(table["sorbent"]) == {"peel"}
    assert (np.diff(table[f"{Q}_pred"]) < 0).all()
    assert (np.diff(table[f"{E}_pred"]) > 0).all()


def test_constraints_are_satisfied_and_a_high_ph_gets_a_precipitation_warning(predictor):
    result = sorbflow.optimize(predictor, fix={"time": "1 h"}, bound={"pH": (7, 8)})

    assert (result.table[TIME] == 60).all()
    assert result.table["pH"].between(7, 8).all()
    assert result.table["may_precipitate"].all()
    assert "precipitate" in " ".join(result.notes)


def test_precipitation_is_empty_for_a_metal_without_a_solubility_constant():
    table = pd.concat(make_kinetics(8).assign(metal=metal) for metal in ("Cd", "Hg"))
    predictor = fit_predictor(make_dataset(table, roles=ROLES | {"metal": "metal"}), "rsm")
    optima = sorbflow.optimize(predictor).table.drop_duplicates("metal").set_index("metal")
    assert optima.loc[["Cd", "Hg"], "may_precipitate"].tolist() == [False, pd.NA]


def test_precipitation_ph_matches_the_solubility_constant():
    # 1 mmol/L of lead: (8.15 + 3)/2.
    assert compute_precipitation_ph("Pb(II)", 207.2) == pytest.approx(5.575)


def test_minimum_dose_meets_the_limit_under_the_true_model(predictor):
    result = sorbflow.optimize(predictor, limit="4000 µg/L", fix={C0: 50, "sorbent": "char"})

    best_row = result.table.iloc[:1]
    assert best_row["meets_limit"].item()
    assert best_row[f"{CE}_high"].item() <= 4
    true_ce = 50 * (1 - compute_true_removal(best_row).item())
    assert 3 < true_ce <= 4.05


def test_infeasible_limit_returns_the_nearest_conditions(predictor):
    result = sorbflow.optimize(predictor, limit=2, fix={C0: 90, "sorbent": "peel"})

    assert not result.table["meets_limit"].item()
    assert result.table[DOSE].item() > 4.5
    assert "nearest" in " ".join(result.notes)


def test_limit_below_the_measured_range_is_rejected(predictor):
    with pytest.raises(InputError, match="below the lowest Ce"):
        sorbflow.optimize(predictor, limit="0.001 mg/L")


@pytest.mark.parametrize(
    "options",
    [
        {"fix": {"speed": 1}},
        {"fix": {"pH": "low"}},
        {"fix": {"sorbent": "x"}},
        {"bound": {"pH": (8, 2)}},
        {"goal": "cost"},
        {"limit": "-1"},
    ],
)
def test_invalid_options_are_rejected(predictor, options):
    with pytest.raises(InputError):
        sorbflow.optimize(predictor, **options)


def test_sensitivity_equals_the_prediction_at_the_perturbed_input(predictor):
    table = sorbflow.sensitivity(predictor, {"pH": [3, 5]}).set_index(["scenario", "input"])

    median_row = predictor.domain.table.median(numeric_only=True).to_frame().T
    expected = predictor.predict(median_row.assign(pH=3.3, sorbent="char"))[f"{Q}_pred"].item()
    assert table.loc[("pH = 3", "pH"), "raised"] == pytest.approx(expected)


def test_sensitivity_and_optimize_commands_write_tables_and_plots(predictor, tmp_path):
    save_predictor(predictor, tmp_path / "model")

    run_command("sorbflow", "sensitivity", "./model", "--at", "pH=3", "--at", "pH=5", "-o", "swings.csv")
    run_command("sorbflow", "optimize", "./model", "--goal", "pareto", "--bound", "pH=3:5", "-o", "front.csv")

    expected = sorbflow.sensitivity(predictor, {"pH": [3, 5]})
    assert pd.read_csv("swings.csv")["swing"].tolist() == pytest.approx(expected["swing"].tolist())
    assert (tmp_path / "swings-plot.png").exists()
    assert (tmp_path / "front-plot.svg").exists()
