"""The Gaussian process, the ensemble's weights, the intervals and conditioning with `--given`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from support import (
    C0,
    DOSE,
    SOIL_STUDY,
    TIME,
    E,
    Q,
    fit_predictor,
    make_dataset,
    make_isotherms,
    make_kinetics,
)

from sorbflow.exceptions import InputError
from sorbflow.model_selection.cross_validation import FoldPredictions
from sorbflow.model_selection.results import CandidateResult
from sorbflow.model_selection.stacking import fit_ensemble_weights, solve_weights
from sorbflow.models.gaussian_process.hierarchy import GroupHierarchy
from sorbflow.models.gaussian_process.kernel import Kernel, KernelPoints
from sorbflow.models.gaussian_process.posterior import Posterior
from sorbflow.models.spec import ModelSpec
from sorbflow.preprocessing.encoder import FeatureEncoder


def sample_process(condition_count):
    """Return a random kernel, three points for each condition, their noisy covariance, and a draw from it."""
    rng = np.random.default_rng(0)
    row_count = 3 * condition_count
    conditions = np.arange(condition_count)
    numeric = rng.normal(size=(condition_count, 2))
    one_hot = np.eye(3)[rng.integers(3, size=condition_count)]
    points = KernelPoints(
        x=np.column_stack([numeric, one_hot]),
        level_ids=np.column_stack([conditions, conditions // 5]),
        level_weights=np.ones((condition_count, 2)),
        condition_index=np.repeat(conditions, 3),
        positions=rng.normal(size=(row_count, 1)),
    )
    prior = Kernel.make_prior(np.array([0, 1, 2, 2, 2]), axis_count=1, level_count=2)
    kernel = replace(prior, theta=prior.theta + rng.normal(0, 0.3, len(prior.theta)))
    covariance = kernel.compute_covariance(points, points) + kernel.noise_variance * np.eye(row_count)
    y = np.linalg.cholesky(covariance) @ rng.normal(size=row_count)
    return kernel, points, covariance, y


def test_the_likelihood_matches_scipy():
    kernel, points, covariance, y = sample_process(15)
    loss, _ = kernel.compute_negative_log_likelihood(points, y, np.ones(len(y)))
    constant = len(y) / 2 * np.log(2 * np.pi)
    assert loss + constant == pytest.approx(-multivariate_normal(cov=covariance).logpdf(y))


def test_the_likelihood_gradient_matches_finite_differences():
    kernel, points, _, y = sample_process(15)

    def compute_loss(theta):
        return replace(kernel, theta=theta).compute_negative_log_likelihood(points, y, np.ones(len(y)))

    _, gradient = compute_loss(kernel.theta)
    expected = approx_fprime(kernel.theta, lambda theta: compute_loss(theta)[0], 1e-6)
    assert gradient == pytest.approx(expected, abs=1e-3)


def test_the_variance_is_the_diagonal_of_the_covariance():
    kernel, points, covariance, _ = sample_process(15)
    assert kernel.compute_variance(points) + kernel.noise_variance == pytest.approx(covariance.diagonal())


def test_the_posterior_mean_matches_the_closed_form_and_the_approximation_is_close():
    kernel, points, covariance, y = sample_process(600)
    train_index = np.flatnonzero(np.arange(len(y)) % 9)
    test_index = np.arange(0, len(y), 9)
    weights = np.linalg.solve(covariance[np.ix_(train_index, train_index)], y[train_index])
    expected = covariance[np.ix_(test_index, train_index)] @ weights
    training_data = (points.take(train_index), y[train_index], np.ones(len(train_index)))
    test_points = points.take(test_index)

    exact = Posterior.fit(kernel, *training_data, max_exact_rows=2000)
    assert exact.predict(test_points) == pytest.approx(expected, abs=1e-6)

    approximate = Posterior.fit(kernel, *training_data, max_exact_rows=100)
    assert len(approximate.expert_rows) == 3
    assert np.std(approximate.predict(test_points) - y[test_index]) < 1.1 * np.std(expected - y[test_index])


@pytest.mark.parametrize("max_exact_rows", [100, 2000])
def test_outputs_that_share_a_kernel_are_predicted_as_each_is_alone(max_exact_rows):
    kernel, points, _, y = sample_process(250)
    outputs = np.column_stack([y, np.sin(y)])

    def predict_mean(values):
        return Posterior.fit(kernel, points, values, np.ones(len(y)), max_exact_rows).predict(points)

    assert predict_mean(outputs) == pytest.approx(np.column_stack(list(map(predict_mean, outputs.T))))


def test_the_approximation_predicts_a_single_curve_without_condition_columns():
    positions = np.linspace(-2, 2, 800)[:, None]
    points = KernelPoints(
        np.empty((1, 0)), np.zeros((1, 1), int), np.ones((1, 1)), np.zeros(800, int), positions
    )
    kernel = Kernel.make_prior(np.empty(0, int), axis_count=1, level_count=1)
    y = np.tanh(positions[:, 0])
    posterior = Posterior.fit(kernel, points, y, np.ones(800), max_exact_rows=100)
    assert posterior.predict(points) == pytest.approx(y, abs=0.05)


def test_ensemble_weights_favour_independent_errors_and_drop_a_bad_model():
    noise = np.random.default_rng(0).normal(size=(3, 5000))
    errors = np.array([noise[0], noise[0], noise[1], 4 * noise[2]])
    assert solve_weights(errors) == pytest.approx([0.25, 0.25, 0.5, 0], abs=0.03)


def test_a_fold_of_the_ensemble_is_scored_with_weights_fitted_without_it():
    dataset = make_dataset(make_isotherms(), SOIL_STUDY)
    rows = np.arange(120)
    folds = rows // 24
    noise = np.random.default_rng(0).normal(0, 0.3, (2, 120, 1))
    results = [
        CandidateResult(
            name,
            spec=ModelSpec(name, {}),
            predictions={"cv": FoldPredictions(rows, folds, dataset.scored_targets + errors)},
        )
        for name, errors in zip(("rsm", "gp"), noise, strict=True)
    ]
    in_first_fold = folds == 0
    perturbed_target = dataset.table["ln q"] + np.where(in_first_fold, noise[0, :, 0], 0)
    perturbed_dataset = replace(dataset, table=dataset.table.assign(**{"ln q": perturbed_target}))

    before = fit_ensemble_weights(dataset, results)[1]["cv"].predicted
    after = fit_ensemble_weights(perturbed_dataset, results)[1]["cv"].predicted
    assert np.array_equal(before[in_first_fold], after[in_first_fold])
    assert not np.allclose(before[~in_first_fold], after[~in_first_fold])


@pytest.fixture(scope="module")
def soil_predictor():
    return fit_predictor(make_dataset(make_isotherms(100), SOIL_STUDY), "forest", trees=40)


def compute_coverage(predictions):
    return predictions["ln q"].between(predictions["ln q_low"], predictions["ln q_high"]).mean()


def compute_interval_widths(predictions):
    return predictions["ln q_high"] - predictions["ln q_low"]


def test_intervals_cover_new_soils_and_widen_outside_the_domain(soil_predictor):
    interpolated = soil_predictor.predict(make_isotherms(400, seed=5))
    assert 0.85 < compute_coverage(interpolated) < 0.96
    assert interpolated["outside_domain"].mean() < 0.2

    extrapolated = soil_predictor.predict(make_isotherms(20, seed=5).assign(pH=12))
    assert extrapolated["outside_domain"].all()
    assert compute_interval_widths(extrapolated).min() > compute_interval_widths(interpolated).median()


def test_one_given_point_reduces_the_error_and_the_intervals_of_its_isotherm(soil_predictor):
    new_soils = make_isotherms(30, seed=5)
    given = new_soils[1::4]
    query = new_soils.drop(given.index)
    before = soil_predictor.predict(query)
    after = soil_predictor.predict(query, given)
    assert (after["ln q_pred"] - query["ln q"]).std() < 0.35 * (before["ln q_pred"] - query["ln q"]).std()
    assert compute_interval_widths(after).mean() < 0.5 * compute_interval_widths(before).mean()
    assert compute_coverage(after) > 0.8
    assert (np.diff(after["ln q_pred"].to_numpy().reshape(-1, 3)) >= 0).all()
    with pytest.raises(InputError, match="measured value"):
        soil_predictor.predict(query, given.drop(columns="ln q"))


def test_a_removal_measured_on_a_new_sorbent_corrects_its_uptake_within_the_constraints():
    table = make_kinetics(36).assign(sorbent=np.repeat(list("abcdef"), 36))
    table[[Q, E]] = table[[Q, E]].mul(np.repeat([1, 0.5, 0.8, 0.6, 0.9, 0.7], 36), axis=0)
    targets = {Q: {"quantity": "uptake", "irreversible": True}, E: {"quantity": "removal"}}
    dataset = make_dataset(table, features=["sorbent"], targets=targets)
    predictor = fit_predictor(dataset, "rsm", response="removal")
    query = make_kinetics(6, seed=3).assign(sorbent="new")
    query[[Q, E]] *= 0.35

    before = predictor.predict(query)
    after = predictor.predict(query, query[4:18:6].drop(columns=Q))
    # The given rows are on the first three curves, and the error is that of the other three.
    error_before = (before[f"{Q}_pred"] - query[Q])[18:].abs().mean()
    error_after = (after[f"{Q}_pred"] - query[Q])[18:].abs().mean()
    assert error_after < 0.5 * error_before
    assert after[f"{E}_pred"].to_numpy() == pytest.approx(100 * after[f"{Q}_pred"] * query[DOSE] / query[C0])
    assert (after[f"{Q}_pred"][query[TIME] == 0] == 0).all()


@pytest.mark.parametrize(("tolerance", "experiment_count"), [({}, 6), ({"dose": 0}, 36)])
def test_rows_with_weighed_doses_are_one_experiment_of_the_hierarchy(tolerance, experiment_count):
    planned = make_kinetics(6).assign(**{DOSE: 2.0})
    weighed = planned.assign(**{DOSE: np.random.default_rng(0).normal(2, 0.02, len(planned))})
    dataset = make_dataset(weighed, tolerance=tolerance)
    inputs = dataset.table[dataset.schema.input_names]
    encoder = FeatureEncoder(dataset.schema).fit(inputs)
    hierarchy = GroupHierarchy().fit(encoder, inputs, [dataset.groups])

    def get_experiment_ids(table):
        points = hierarchy.make_points(encoder.transform(table), table)
        return points.level_ids[points.condition_index, 0]

    experiment_ids = get_experiment_ids(inputs)
    assert len(set(experiment_ids)) == experiment_count
    if not tolerance:
        assert np.array_equal(get_experiment_ids(planned), experiment_ids)
        other_dose = planned.assign(**{DOSE: 3.0})
        assert not hierarchy.make_points(encoder.transform(other_dose), other_dose).level_weights.any()
