"""The default model: the average over the response scales, and the margin that keeps gp champion."""

import numpy as np
import pytest
from support import C0, DOSE, SOIL_STUDY, Q, make_dataset, make_isotherms, make_kinetics
from test_gaussian_process import sample_process

from sorbflow.datasets.designs import Design
from sorbflow.model_selection.results import CandidateResult, compute_selection_penalty, rank_results
from sorbflow.models.gaussian_process.hierarchy import GroupHierarchy
from sorbflow.models.gaussian_process.kernel import COMPONENT_COUNT, LAPLACE, MATERN
from sorbflow.models.gaussian_process.training import predict_held_out_groups
from sorbflow.models.scale_mixture import compute_scale_weights
from sorbflow.models.spec import ModelSpec
from sorbflow.preprocessing.encoder import FeatureEncoder


def test_closed_form_held_out_predictions_equal_those_of_a_process_without_the_group():
    kernel, points, covariance, y = sample_process(10)
    groups = points.condition_index // 2
    predicted = predict_held_out_groups(kernel, points, y[:, None], np.ones(len(y)), groups)[:, 0]
    for group in np.unique(groups):
        is_test = groups == group
        weights = np.linalg.solve(covariance[np.ix_(~is_test, ~is_test)], y[~is_test])
        assert predicted[is_test] == pytest.approx(covariance[np.ix_(is_test, ~is_test)] @ weights)


def test_scale_weights_fall_with_the_sixth_power_of_the_error():
    assert compute_scale_weights(np.array([1, 2 ** (1 / 6), 2])) == pytest.approx([2 / 3, 1 / 3, 0])


@pytest.mark.parametrize("row_count", [30, 210])
def test_the_averaged_gp_extrapolates_a_constant_removal_and_one_on_q_alone_does_not(row_count):
    table = make_kinetics(row_count, times=[60])
    table[Q] = np.random.default_rng(0).normal(0.6, 0.002, row_count) * table[C0] / table[DOSE]
    dataset = make_dataset(table)
    query = table[:1].assign(**{C0: 500.0, DOSE: 0.25})

    def predict_uptake(**params):
        return ModelSpec("gp", params).fit(dataset.schema, dataset.table, 0).predict(query).item()

    assert predict_uptake() == pytest.approx(0.6 * 500 / 0.25, rel=0.02)
    assert predict_uptake(average_scales=False) < 0.8 * 0.6 * 500 / 0.25


def test_the_forest_predicts_the_mean_over_the_response_scales():
    # Two flasks at 60% removal. Beyond them every tree returns the second one's value on its own scale.
    table = make_kinetics(2, times=[60]).assign(**{C0: [50.0, 100.0], DOSE: 1.0, "pH": 5.0, Q: [30.0, 60.0]})
    schema = make_dataset(make_kinetics(10)).schema
    query = table[1:].assign(**{C0: 400.0})

    def predict_uptake(**params):
        return ModelSpec("forest", params).fit(schema, table, 0).predict(query).item()

    # q and √q give 60 mg/g. The removal and ln(q/Ce) give 60% of 400 mg/L at 1 g/L.
    assert predict_uptake() == pytest.approx((60 + 60 + 240 + 240) / 4)
    assert predict_uptake(average_scales=False) == pytest.approx(60)
    assert predict_uptake(response="removal") == pytest.approx(240)


@pytest.mark.parametrize(("soil_count", "is_rough"), [(10, False), (30, True)])
def test_the_prior_is_rough_for_many_materials_only(soil_count, is_rough):
    dataset = make_dataset(make_isotherms(soil_count), SOIL_STUDY)
    inputs = dataset.table[dataset.schema.input_names]
    hierarchy = GroupHierarchy().fit(FeatureEncoder(dataset.schema).fit(inputs), inputs, [dataset.groups])
    log_variances = hierarchy.prior_kernel.theta[::COMPONENT_COUNT]
    assert (log_variances[LAPLACE] > log_variances[MATERN]) == is_rough


@pytest.mark.parametrize(
    ("group_count", "scores", "expected"),
    [
        (30, {"gp": 0.3, "rsm": 0.15, "blend": 0.27}, "gp"),
        (30, {"gp": 0.3, "rsm": 0.05, "blend": 0.27}, "rsm"),
        (300, {"gp": 0.3, "forest": 0.295, "blend": 0.29}, "blend"),
        (30, {"forest": 0.3, "rsm": 0.29}, "rsm"),
    ],
)
def test_the_default_loses_only_to_a_lead_that_the_group_count_supports(group_count, scores, expected):
    results = [
        CandidateResult(name, score=score, penalty=compute_selection_penalty(name, group_count))
        for name, score in scores.items()
    ]
    assert rank_results(results)[0].name == expected


def test_the_default_of_a_compilation_is_the_blend():
    results = [
        CandidateResult(name, score=score, penalty=compute_selection_penalty(name, 70, Design.COMPILATION))
        for name, score in {"gp": 0.3, "forest": 0.29, "blend": 0.31}.items()
    ]
    assert rank_results(results)[0].name == "blend"
