"""Part of the contract of every family: predictions are continuous in every numeric input."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from support import C0, DOSE, ROLES, SOIL_STUDY, TIME, Q, compute_true_uptake, make_dataset, make_isotherms
from test_families import for_each_family, make_spec

from sorbflow.models.gaussian_process.kernel import Kernel, KernelPoints
from sorbflow.models.gaussian_process.posterior import Posterior
from sorbflow.models.trees import LEAF, RAMP_WIDTH, TreeEnsemble, TreeNodes

TEMPERATURE = "T (°C)"
AREA = "BET (m²/g)"
CE = "Ce (mg/L)"
BASELINE = {TIME: 60.0, C0: 50.0, DOSE: 1.0, "pH": 5.0, TEMPERATURE: 25.0, AREA: 200.0}


@cache
def make_offset_curves():
    """Return kinetic curves, each with an offset that only a random effect can fit, from three sources."""
    rng = np.random.default_rng(0)
    changes = [{}, {C0: 20.0}, {C0: 100.0}, {TEMPERATURE: 35.0}, {TEMPERATURE: 45.0}]
    rows = []
    for area in (100.0, 200.0, 400.0):
        for change in changes:
            factor = rng.uniform(0.6, 1)
            for time in (5.0, 15.0, 30.0, 60.0, 120.0):
                rows.append(BASELINE | change | {TIME: time, AREA: area, "factor": factor, "lab": f"L{area}"})
    table = pd.DataFrame(rows)
    table[Q] = table.pop("factor") * compute_true_uptake(table)
    return make_dataset(table, roles=ROLES | {"temperature": TEMPERATURE}, features=[AREA], source=["lab"])


def refine_largest_step(predict, values):
    """Return the largest step of `predict` over `values`, after that interval is narrowed 10,000 times."""
    for _ in range(3):
        steps = np.abs(np.diff(predict(values)))
        index = steps.argmax()
        values = np.linspace(values[index], values[index + 1], 101)
    return steps[index]


@for_each_family
def test_predictions_have_no_jump_along_any_input(name):
    dataset = make_offset_curves()
    model = make_spec(name).fit(dataset.schema, dataset.table, seed=0)
    uptake_sd = dataset.table[Q].std()

    def predict_along(input_name, values):
        return model.predict(pd.DataFrame(BASELINE | {input_name: values}))[:, 0]

    at_level, near_level = predict_along(TEMPERATURE, [45, 44.99])
    assert abs(at_level - near_level) < 0.01 * uptake_sd
    # Each grid contains the measured levels.
    for input_name, stop in {TEMPERATURE: 50, C0: 200, AREA: 500, TIME: 200}.items():
        step = refine_largest_step(partial(predict_along, input_name), np.linspace(0, stop, 101))
        assert step < 1e-3 * uptake_sd, input_name


def test_the_gp_fits_the_offset_of_each_measured_curve():
    dataset = make_offset_curves()
    is_held_out = dataset.table[TIME] == 30
    model = make_spec("gp").fit(dataset.schema, dataset.table[~is_held_out], seed=0)
    test_rows = dataset.table[is_held_out]
    assert model.predict(test_rows)[:, 0] == pytest.approx(test_rows[Q], rel=0.02)


@pytest.mark.parametrize("name", ["gp", "forest", "rsm"])
def test_an_isotherm_falls_continuously_to_zero_below_the_lowest_ce(name):
    table = make_isotherms(12)
    table["q"] = np.exp(table.pop("ln q"))
    dataset = make_dataset(table, SOIL_STUDY, targets={"q": {"quantity": "uptake"}})
    model = make_spec(name, response="log").fit(dataset.schema, dataset.table, seed=0)
    fractions = np.array([0, 1e-4, 0.5, 0.9999, 1])
    uptake = model.predict(table.iloc[[0] * 5].assign(**{CE: fractions * table[CE].min()}))[:, 0]
    # The lowest Ce is about a thousandth of the highest, where an isotherm is nearly linear.
    assert uptake / uptake[-1] == pytest.approx(fractions, rel=0.1)
    assert uptake[-2] == pytest.approx(uptake[-1], rel=1e-3)


def test_uptake_before_the_only_measured_time_follows_a_pseudo_second_order_curve():
    dataset = make_offset_curves()
    model = make_spec("gp").fit(dataset.schema, dataset.table[dataset.table[TIME] == 120], seed=0)
    times = np.array([0, 3, 30, 120])
    uptake = model.predict(pd.DataFrame(BASELINE | {TIME: times}))[:, 0]
    expected = times / (times + 120 / 40)
    assert uptake / uptake[-1] == pytest.approx(expected / expected[-1])


def test_a_soft_split_interpolates_linearly_across_its_ramp():
    stump = TreeNodes(
        left_child=np.array([1, LEAF, LEAF]),
        right_child=np.array([2, LEAF, LEAF]),
        feature=np.array([0, LEAF, LEAF]),
        threshold=np.array([5.0, 0, 0]),
        sample_count=np.array([2, 1, 1]),
        value=np.array([[0.0], [10], [30]]),
    )
    # The training column has an SD of 1.
    ensemble = TreeEnsemble([stump], 1, "float64").soften_splits(np.array([[4.0], [6]]))
    x = 5 + RAMP_WIDTH * np.array([-1, -0.5, -0.25, 0, 0.25, 0.5, 1])
    assert ensemble.predict(x[:, None])[:, 0] == pytest.approx([10, 10, 15, 20, 25, 30, 30])


def test_the_approximate_posterior_has_no_jump_between_its_experts():
    def make_points(x):
        shape = (len(x), 1)
        return KernelPoints(
            x[:, None], np.zeros(shape, int), np.zeros(shape), np.arange(len(x)), x[:, None][:, :0]
        )

    x = np.linspace(-3, 3, 720)
    kernel = Kernel.make_prior(np.zeros(1, int), axis_count=0, level_count=1)
    y = np.random.default_rng(0).normal(size=len(x))
    posterior = Posterior.fit(kernel, make_points(x), y, np.ones(len(x)), max_exact_rows=100)
    assert len(posterior.expert_rows) == 2
    grid = np.linspace(x[359], x[360], 101)
    assert refine_largest_step(lambda values: posterior.predict(make_points(values)), grid) < 1e-5
