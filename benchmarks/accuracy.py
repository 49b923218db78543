"""sorbflow's `quick` profile against its peers on whole tables, in an outer 5-fold cross-validation.

All tuning, the choice of the champion and the calibration of intervals happen inside each outer training
fold. Predictions are cached in benchmarks/cache. After a change to sorbflow, delete cache/sorbflow alone.

python benchmarks/accuracy.py [STUDY:PROTOCOL:SEED ...] [--autogluon PYTHON] [--peers-only]
"""

import argparse
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from champion import COVERAGE_TOLERANCE, is_covered, predict_first_target, take_rows, train_champion
from peers import PEERS, SKLEARN_GP, encode_inputs, encode_log_inputs, predict_with_sklearn_gp, tune_peer
from prediction_cache import get_cache_path, load_or_compute

import sorbflow
from sorbflow.datasets.columns import GROUP
from sorbflow.datasets.coverage import assign_covered_folds
from sorbflow.datasets.folds import assign_group_folds, make_folds
from sorbflow.metrics.bootstrap import bootstrap_rmse_difference
from sorbflow.physics.constraints import find_violations
from sorbflow.physics.mass_balance import MassBalance

DEFAULT_STUDIES = [
    *("carbon", "soil-cd", "soil-ni", "soil-cr", "uranium-biochar", "zhu-biochar"),
    *("soil-cu", "soil-pb", "soil-zn", "iron-oxide"),
]
# The prefix of the predictions that were given one measurement of each held-out group.
GIVEN_PREFIX = "given "
AUTOGLUON = "AutoGluon"


class Case:
    """A parsed `STUDY:PROTOCOL:SEED`. The protocol holds out `rows`, `groups` or `sources`."""

    def __init__(self, text):
        study, self.protocol, seed = text.split(":")
        self.name = text.replace(":", "-")
        self.seed = int(seed)
        self.dataset = dataset = sorbflow.check(study)
        units = {"rows": np.arange(len(dataset.table)), "groups": dataset.groups, "sources": dataset.sources}
        self.units = units[self.protocol]
        self.assignments = assign_group_folds(self.units, self.seed)
        self.has_given_rows = study == "soil-cd" and self.protocol == "groups"

    def select_given_rows(self, test_index):
        """Return one row of each group among `test_index`."""
        return self.dataset.table.iloc[test_index].groupby(GROUP).sample(1, random_state=self.seed)


def predict_with_sorbflow(case, train_index, test_index):
    """Return the champion's predictions for one outer fold. With random rows held out, `gp` runs alone."""
    training = take_rows(case.dataset, train_index)
    test_rows = case.dataset.table.iloc[test_index]
    start_time = time.process_time()
    # Each side tunes for what is held out: random rows, groups or sources.
    assignments = assign_covered_folds(training.schema, training.table, case.units[train_index], case.seed)
    models = ["gp"] if case.protocol == "rows" else None
    predictor = train_champion(training, case.seed, make_folds(assignments), models)
    seconds = time.process_time() - start_time
    predictions = predict_first_target(predictor, test_rows)
    if case.has_given_rows:
        given_rows = case.select_given_rows(test_index)
        given_targets = case.dataset.scored_targets[given_rows.index]
        conditioned = predictor.condition_on(given_rows[training.schema.input_names], given_targets)
        conditioned_predictions = predict_first_target(conditioned, test_rows).drop(given_rows.index)
        predictions = predictions.join(conditioned_predictions.add_prefix(GIVEN_PREFIX))
    return predictions.assign(seconds=seconds, champion=predictor.metadata["family"])


def predict_with_peers(case, train_index, test_index):
    """Return the predictions of each tree ensemble and of scikit-learn's GP for one outer fold."""
    X = encode_inputs(case.dataset)
    y = case.dataset.scored_targets[:, 0]
    predictions = pd.DataFrame(index=test_index)
    for peer in PEERS:
        model, half_width = tune_peer(
            peer, X[train_index], y[train_index], case.units[train_index], case.seed
        )
        y_pred = model.fit(X[train_index], y[train_index]).predict(X[test_index])
        predictions[f"{peer} pred"] = y_pred
        predictions[f"{peer} low"] = y_pred - half_width
        predictions[f"{peer} high"] = y_pred + half_width
        if case.has_given_rows:
            given_index = case.select_given_rows(test_index).index
            extended_index = np.concatenate([train_index, given_index])
            y_pred = model.fit(X[extended_index], y[extended_index]).predict(X[test_index])
            predictions[f"{GIVEN_PREFIX}{peer} pred"] = pd.Series(y_pred, test_index).drop(given_index)
    X = encode_log_inputs(case.dataset)
    y_pred = predict_with_sklearn_gp(X[train_index], y[train_index], X[test_index], case.seed)
    return predictions.assign(**{f"{SKLEARN_GP} pred": y_pred})


def predict_with_autogluon(case, interpreter):
    """Return AutoGluon's predictions for every outer fold, from a process of `interpreter`."""
    dataset = case.dataset
    table = dataset.table[dataset.schema.input_names].assign(
        y=dataset.scored_targets[:, 0],
        fold=case.assignments,
        is_tuning=assign_group_folds(case.units, f"{case.seed}/inner") == 0,
    )
    script = Path(__file__).with_name("autogluon_peer.py")
    with TemporaryDirectory() as directory:
        table_path = Path(directory, "table.parquet")
        output_path = Path(directory, "predicted.npy")
        table.to_parquet(table_path)
        subprocess.run([interpreter, script, table_path, output_path], check=True)
        return pd.DataFrame({f"{AUTOGLUON} pred": np.load(output_path)})


def predict_out_of_fold(case, side, predict_fold):
    """Return the predictions of `predict_fold` for every row, cached under `side`."""
    tables = []
    for index, (train_index, test_index) in enumerate(make_folds(case.assignments)):
        table = load_or_compute(
            side, f"{case.name}-{index}", partial(predict_fold, case, train_index, test_index)
        )
        if not np.array_equal(table.index, test_index):
            raise SystemExit(f"The folds of {case.name} have changed. Delete benchmarks/cache.")
        tables.append(table)
    return pd.concat(tables).sort_index()


def format_scores(case, predictions, stem):
    """Return the errors, the physical violations and the interval coverage of the columns `stem`."""
    dataset = case.dataset
    y = dataset.scored_targets[predictions.index, 0]
    errors = predictions[f"{stem} pred"].to_numpy() - y
    violation_count = 0
    for _, predicted in predictions[[f"{stem} pred"]].groupby(case.assignments[predictions.index]):
        violations = find_violations(
            dataset.schema, dataset.table.iloc[predicted.index], predicted.to_numpy()
        )
        violation_count += violations.any(axis=1).sum()
    text = (
        f"{stem}: RMSE {np.sqrt(np.mean(errors**2)):.4g}, MAE {np.abs(errors).mean():.4g}, "
        f"impossible {violation_count / len(y):.1%}"
    )
    if f"{stem} low" in predictions:
        low = predictions[f"{stem} low"]
        high = predictions[f"{stem} high"]
        covered = is_covered(y, low, high)
        text += f", coverage {covered.mean():.1%}, width {(high - low).mean():.3g}"
        balance = MassBalance(
            dataset.schema, dataset.schema.targets[0], dataset.table.iloc[predictions.index]
        )
        exceeds_bound = balance.to_uptake(y) > balance.upper_bound * (1 + COVERAGE_TOLERANCE)
        if exceeds_bound.any():
            text += (
                f" ({exceeds_bound.mean():.1%} of the measurements exceed c0/dose; "
                f"coverage of the others {covered[~exceeds_bound].mean():.1%})"
            )
    return text


def print_comparison(case, predictions, prefix=""):
    """Print sorbflow's scores and each peer's, on the columns that start with `prefix`."""
    stem = f"{prefix}sorbflow"
    predictions = predictions.dropna(subset=f"{stem} pred")
    y = case.dataset.scored_targets[predictions.index, :1]
    errors = predictions[[f"{stem} pred"]].to_numpy() - y
    units = case.dataset.groups if case.protocol == "rows" else case.units
    print(f"  {format_scores(case, predictions, stem)}")
    for peer in (*PEERS, SKLEARN_GP, AUTOGLUON):
        if f"{prefix}{peer} pred" not in predictions:
            continue
        peer_errors = predictions[[f"{prefix}{peer} pred"]].to_numpy() - y
        ratio = np.linalg.norm(errors) / np.linalg.norm(peer_errors)
        difference, low, high = bootstrap_rmse_difference(errors, peer_errors, units[predictions.index])
        scores = format_scores(case, predictions, f"{prefix}{peer}")
        print(f"  {scores}; ratio {ratio:.3f}, difference {difference:.3g} ({low:.3g} to {high:.3g})")


def run_case(case, autogluon_interpreter, peers_only):
    tables = []
    if autogluon_interpreter or get_cache_path(AUTOGLUON, case.name).exists():
        predict = partial(predict_with_autogluon, case, autogluon_interpreter)
        tables.append(load_or_compute(AUTOGLUON, case.name, predict))
    tables.append(predict_out_of_fold(case, "peers", predict_with_peers))
    if peers_only:
        return
    predictions = predict_out_of_fold(case, "sorbflow", predict_with_sorbflow).join(tables)
    folds = predictions.groupby(case.assignments)[["champion", "seconds"]].first()
    print(f"{case.name}: {' '.join(folds['champion'])}; {folds['seconds'].mean():.0f} CPU-seconds a fold")
    print_comparison(case, predictions)
    if case.has_given_rows:
        print_comparison(case, predictions, GIVEN_PREFIX)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[f"{study}:groups:0" for study in DEFAULT_STUDIES])
    parser.add_argument("--autogluon", help="an interpreter that has autogluon.tabular")
    parser.add_argument("--peers-only", action="store_true", help="only fill the peers' cache")
    arguments = parser.parse_args()
    for text in arguments.cases:
        run_case(Case(text), arguments.autogluon, arguments.peers_only)


if __name__ == "__main__":
    main()
