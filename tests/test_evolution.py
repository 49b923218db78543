"""Differential evolution, the network genome, and the export of an evolved network."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, rosen
from support import (
    DESIGNED_STUDY,
    ROLES,
    SOIL_STUDY,
    E,
    Q,
    make_central_composite,
    make_dataset,
    make_isotherms,
    make_kinetics,
)

from sorbflow.models.neuroevolution.export import format_equations, format_python
from sorbflow.models.neuroevolution.genome import Genome, apply_layers
from sorbflow.models.neuroevolution.objective import Backpropagation, TrainingObjective
from sorbflow.models.spec import ModelSpec
from sorbflow.numerics.differential_evolution import minimize_differential_evolution

GENOME = Genome(input_count=3, output_count=2, max_first_size=8, max_second_size=6)


def make_population(size):
    lower, upper = GENOME.bounds
    return np.random.default_rng(0).uniform(lower, upper, (size, len(lower)))


def make_training_data():
    rng = np.random.default_rng(0)
    return rng.normal(size=(30, 3)), rng.normal(size=(30, 2))


@pytest.mark.parametrize(
    ("cost", "expected_coordinate", "dimension_count"),
    [
        pytest.param(lambda x: ((x - 1) ** 2).sum(axis=-1), 1, 4, id="sphere"),
        pytest.param(lambda x: rosen(np.moveaxis(x, -1, 0)), 1, 2, id="Rosenbrock"),
        pytest.param(
            lambda x: ((x - 2) ** 2 - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=-1), 2, 4, id="Rastrigin"
        ),
    ],
)
def test_evolution_finds_the_global_minimum(cost, expected_coordinate, dimension_count):
    upper = np.full((2, dimension_count), 5.0)
    best, history = minimize_differential_evolution(cost, -upper, upper, 60, 700, np.random.default_rng(0))
    assert best == pytest.approx(np.full_like(upper, expected_coordinate), abs=1e-3)
    assert (np.diff(history) <= 0).all()


def test_evolution_with_a_tolerance_stops_when_its_slowest_problem_has_converged():
    upper = np.full((2, 3), 5.0)
    # The first problem is constant, so it has converged from the start.
    factors = np.array([[0.0], [1.0]])
    best, history = minimize_differential_evolution(
        lambda x: factors * ((x - 1) ** 2).sum(axis=-1),
        -upper,
        upper,
        20,
        500,
        np.random.default_rng(0),
        tolerance=1e-6,
    )
    assert history.shape[1] < 100
    assert best[1] == pytest.approx(1, abs=1e-3)


def test_population_mse_matches_the_decoded_networks():
    x, y = make_training_data()
    population = make_population(40)
    networks = [GENOME.decode_layers(genes) for genes in population]
    expected = [np.mean((apply_layers(layers, x) - y) ** 2) for layers in networks]
    assert TrainingObjective(GENOME, x, y, float).compute_mse(population) == pytest.approx(expected)
    assert {len(layers) for layers in networks} == {2, 3}


def test_gradient_matches_finite_differences():
    objective = TrainingObjective(GENOME, *make_training_data(), float)
    for genes in make_population(6):
        backpropagation = Backpropagation(objective, genes)
        _, gradient = backpropagation.compute_mse_and_gradient(genes[backpropagation.gene_index])
        expected = approx_fprime(genes, lambda point: objective.compute_mse(point[None])[0], 1e-7)
        assert gradient == pytest.approx(expected[backpropagation.gene_index], abs=1e-4)


@pytest.mark.parametrize("response", ["linear", "root", "removal", "partition"])
def test_exported_function_matches_the_model(response):
    two_target_dataset = make_dataset(
        make_kinetics().assign(metal=np.repeat(["Pb", "Cd", "Zn"], 48)),
        roles=ROLES | {"metal": "metal"},
        targets={Q: {"quantity": "uptake"}, E: {"quantity": "removal"}},
    )
    for dataset in (two_target_dataset, make_dataset(make_central_composite(), DESIGNED_STUDY)):
        model = ModelSpec("hsade", {"epochs": 20, "response": response}).fit(dataset.schema, dataset.table, 0)
        namespace = {}
        exec(format_python(model), namespace)
        exported = [list(namespace["predict"](row).values()) for row in dataset.table.to_dict("records")]
        assert np.array(exported) == pytest.approx(model.predict(dataset.table), abs=1e-9)
        assert "h1 = " in format_equations(model)


def test_export_names_the_constraints_that_it_omits():
    dataset = make_dataset(make_isotherms(), SOIL_STUDY)
    model = ModelSpec("hsade", {"epochs": 5}).fit(dataset.schema, dataset.table, 0)
    assert "leaves out" in format_python(model)
