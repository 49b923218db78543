"""The methods of a study's models, written from what was run."""

from collections import Counter
from importlib.metadata import packages_distributions

from sorbflow.model_selection.ensemble import Spec
from sorbflow.model_selection.importance import find_varied_params
from sorbflow.model_selection.results import CandidateResult
from sorbflow.model_selection.splitters import MIN_GROUPS_FOR_CALIBRATION
from sorbflow.models.registry import get_family
from sorbflow.models.spec import RESPONSE_PARAM, ModelSpec
from sorbflow.physics.constraints import get_monotonic_axes
from sorbflow.physics.precipitation import MAY_PRECIPITATE
from sorbflow.physics.schema import Schema, Target
from sorbflow.preprocessing.response_scales import RESPONSE_DESCRIPTIONS, get_response_scales
from sorbflow.reporting.experiment_methods import (
    describe_experiment,
    describe_software,
    join_phrases,
    join_sentences,
)
from sorbflow.reporting.search_section import find_response_choice
from sorbflow.reporting.study_results import BestConditions, StudyResults
from sorbflow.reporting.summary import describe_validation
from sorbflow.utils.text import format_count

# The distribution name of each library that every run uses, by its display name.
LIBRARIES = {
    "scikit-learn": "scikit-learn",
    "Optuna": "optuna",
    "MLflow": "mlflow",
}
SAMPLERS = {"design": "from a fixed design", "random": "drawn at random", "TPE": "proposed by TPE"}
TENSORFLOW_FAMILIES = {"lstm", "bilstm", "dt-mnlr"}


def describe_methods(results: StudyResults) -> dict[str, str]:
    """Return a paragraph for each heading of the methods. It is empty for an analysis that was not run."""
    champion_spec = results.champion.spec
    assert champion_spec
    specs = {candidate.spec.family: candidate.spec for candidate in results.ranking if candidate.spec}
    introduction = "The models compared were:" if len(specs) > 1 else "The model was"
    return describe_experiment(results.experiment) | {
        "Models": join_sentences(
            f"{introduction} {'; '.join(map(_describe_spec, specs.values()))}.",
            _describe_training_data(results),
            _describe_constraints(results.dataset.schema),
            _describe_scale_averaging(results),
            _describe_response_choice(results.ranking),
            describe_searches(results.ranking),
        ),
        "Validation": join_sentences(
            *describe_validation(results),
            f"The selected model, {champion_spec.description}, was refitted on all data.",
            "Scores were pooled over held-out predictions, with 95% intervals from 1,000 bootstrap "
            "resamples of groups.",
        ),
        "Prediction intervals and interpretation": join_sentences(
            _describe_intervals(results), _describe_explanation(results.shap_table["sample"].nunique())
        ),
        "Optimisation": _describe_optimization(results.best_conditions),
        "Software": describe_software(_list_libraries(set(specs)), results.seed),
    }


def _describe_spec(spec: Spec) -> str:
    citation = f" ({spec.citation})" if spec.citation else ""
    return f"{spec.family}, {spec.description}{citation}"


def _describe_training_data(results: StudyResults) -> str:
    dataset = results.dataset
    sentences = []
    if dataset.table[dataset.schema.input_names].isna().to_numpy().any():
        sentences.append("Empty inputs were filled with the median or the mode of the training rows.")
    names = [result.name for result in results.ranking if result.spec and result.spec.uses_interpolation]
    if names:
        sentences.append(
            f"For {join_phrases(names)}, kinetic curves were interpolated for training; only measured points "
            "were scored."
        )
    return join_sentences(*sentences)


def _describe_scale_averaging(results: StudyResults) -> str:
    scales = get_response_scales(results.dataset.schema)
    names = [
        spec.family
        for spec in (result.spec for result in results.ranking)
        if isinstance(spec, ModelSpec)
        and get_family(spec.family).averages_scales
        and spec.params.get("average_scales", True)
        and spec.params.get(RESPONSE_PARAM, scales[0]) == scales[0]
    ]
    if not names or len(scales) == 1:
        return ""
    text = f"The predictions of {join_phrases(names)} were averaged over {len(scales)} response scales."
    if "gp" in names:
        text += " Those of gp were weighted by their leave-one-group-out errors."
    return text


def _describe_intervals(results: StudyResults) -> str:
    text = (
        "90% prediction intervals were derived from the held-out errors by normalised conformal prediction "
        "(Lei and others 2018), with an error scale that was cross-fitted by groups."
    )
    scored_groups = set(results.dataset.groups[results.champion.predictions["cv"].rows])
    if len(scored_groups) < MIN_GROUPS_FOR_CALIBRATION:
        text += f" With only {len(scored_groups)} groups to hold out, their coverage was not calibrated."
    return text


def _describe_constraints(schema: Schema) -> str:
    constraints = [text for target in schema.targets for text in _list_constraints(schema, target)]
    if not constraints:
        return ""
    return f"Predictions were constrained to {join_phrases(list(dict.fromkeys(constraints)))}."


def _list_constraints(schema: Schema, target: Target) -> list[str]:
    constraints = []
    if schema.is_uptake(target):
        if not target.signed:
            constraints.append("non-negative uptake")
        if schema.has_mass_balance:
            constraints.append("q ≤ c0/dose")
        if schema.get_role_input("time"):
            constraints.append("zero uptake at t = 0")
    for axis in get_monotonic_axes(schema, target):
        constraints.append(f"{target.name} not falling with {axis}")
    if target.at_most:
        constraints.append(f"{target.name} ≤ {target.at_most}")
    if target.derived_from:
        constraints.append(f"the mass balance between {target.derived_from} and {target.name}")
    return constraints


def _describe_response_choice(candidates: list[CandidateResult]) -> str:
    choice = find_response_choice(candidates)
    if choice is None:
        return ""
    family_names = [candidate.name for candidate in candidates if candidate.response_choice]
    return (
        f"The response of {join_phrases(family_names)} was {RESPONSE_DESCRIPTIONS[choice.scale]}, "
        f"which of {format_count(len(choice.scores), 'scale')} gave the lowest leave-one-group-out error "
        f"with {get_family(choice.family).description}."
    )


def describe_searches(candidates: list[CandidateResult]) -> str:
    """Return what the searches of `candidates` varied, and which samplers proposed their trials."""
    searches = [_describe_search(candidate) for candidate in candidates if len(candidate.trials) > 1]
    untuned_names = [candidate.name for candidate in candidates if len(candidate.trials) == 1]
    sentences = []
    if searches:
        sentences.append(
            "Hyperparameters were varied on the cross-validation folds with Optuna (Akiba and others 2019): "
            f"{'; '.join(searches)}."
        )
    if untuned_names:
        sentences.append(f"The hyperparameters of {join_phrases(untuned_names)} were not tuned.")
    return " ".join(sentences)


def _describe_search(candidate: CandidateResult) -> str:
    trials = candidate.trials
    sampler_counts = Counter(trial["sampler"] for trial in trials)
    state_counts = Counter(trial["state"] for trial in trials)
    counts = [f"{sampler_counts[name]} {text}" for name, text in SAMPLERS.items() if sampler_counts[name]]
    counts += [f"{state_counts[state]} {state}" for state in ("pruned", "failed") if state_counts[state]]
    varied_names = join_phrases(find_varied_params(trials))
    return f"for {candidate.name}, {varied_names} in {len(trials)} trials ({', '.join(counts)})"


def _describe_explanation(row_count: int) -> str:
    if not row_count:
        return ""
    return (
        "Inputs were ranked by interventional Shapley values (Lundberg and Lee 2017) on "
        f"{format_count(row_count, 'row')}."
    )


def _describe_optimization(best_conditions: BestConditions | None) -> str:
    if best_conditions is None:
        return ""
    optima = best_conditions.optima
    subject = " of each material" if optima.case_labels.nunique() > 1 else ""
    text = (
        f"The best operating conditions{subject} were sought by differential evolution (Storn and Price "
        "1997) on the selected model's predictions, within the combinations of conditions that the data "
        "supported. The unfavourable end of an optimum's interval was widened by a Bonferroni correction for "
        "the number of free factors."
    )
    if MAY_PRECIPITATE in optima.table and optima.table[MAY_PRECIPITATE].notna().any():
        text += (
            " Where possible, the pH was kept below the onset of hydroxide precipitation (MINTEQ v4, 25 °C)."
        )
    return text


def _list_libraries(family_names: set[str]) -> dict[str, str]:
    distributions = dict(LIBRARIES)
    if "boosting" in family_names:
        distributions["LightGBM"] = "lightgbm"
    if family_names & TENSORFLOW_FAMILIES:
        # TensorFlow's distribution name depends on the platform.
        for distribution in packages_distributions().get("tensorflow", []):
            distributions.setdefault("TensorFlow", distribution)
    return distributions
