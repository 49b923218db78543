"""`sorbflow run` and the commands that use its outputs, with a real MLflow store."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from mlflow import MlflowClient
from support import (
    C0,
    DESIGNED_STUDY,
    DOSE,
    KINETIC_STUDY,
    TIME,
    E,
    Q,
    compute_true_uptake,
    find_free_port,
    make_central_composite,
    make_kinetics,
    make_one_factor_at_a_time,
    run_command,
    run_in_background,
    write_study,
    write_yaml,
)

import sorbflow
from sorbflow.exceptions import InputError

TWO_TARGETS = {Q: {"quantity": "uptake"}, E: {"quantity": "removal"}}
INPUTS = [TIME, C0, DOSE, "pH"]


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """A directory in which the study `lab` has been run, with its outputs in out/."""
    directory = tmp_path_factory.mktemp("run")
    write_study(directory, make_kinetics(70), targets=TWO_TARGETS)
    run_command("sorbflow", "run", "study.yaml", "--out", "out", "--jobs", 2, cwd=directory)
    return directory


def open_client(directory):
    uri = f"sqlite:///{Path(directory, 'mlflow.db').resolve()}"
    return MlflowClient(uri, uri)


def search_runs(directory, level):
    client = open_client(directory)
    experiment_id = client.get_experiment_by_name("lab").experiment_id
    return client.search_runs([experiment_id], f"tags.level = '{level}'")


def get_parent_ids(runs):
    return {run.data.tags["mlflow.parentRunId"] for run in runs}


def read_store_and_outputs(directory):
    paths = [directory / "mlflow.db", *sorted((directory / "out").rglob("*"))]
    return [path.read_bytes() for path in paths if path.is_file()]


def test_leaderboard_has_each_model_target_and_protocol(run_directory):
    leaderboard = pd.read_csv(run_directory / "out/leaderboard.csv")
    is_champion = leaderboard["champion"]
    assert not leaderboard.duplicated(["model", "target", "protocol"]).any()
    assert set(leaderboard["protocol"][is_champion]) == {"cv", "test", "random-rows"}
    assert set(leaderboard["protocol"][~is_champion]) == {"cv", "test"}
    assert leaderboard["model"][0] == leaderboard.loc[leaderboard["cv_rmse_over_sd"].idxmin(), "model"]
    assert leaderboard["rmse"].between(leaderboard["rmse_low"], leaderboard["rmse_high"]).all()


def test_leaderboard_does_not_depend_on_the_worker_count(run_directory):
    sorbflow.run(write_study(table=make_kinetics(70), targets=TWO_TARGETS), jobs=1, out="out")
    assert Path("out/leaderboard.csv").read_text() == (run_directory / "out/leaderboard.csv").read_text()


def test_mlflow_runs_are_nested_and_share_metric_names(run_directory):
    (study_run,) = search_runs(run_directory, "study")
    family_runs = search_runs(run_directory, "family")
    trial_runs = search_runs(run_directory, "trial")
    assert get_parent_ids(family_runs) == {study_run.info.run_id}
    assert get_parent_ids(trial_runs) == {run.info.run_id for run in family_runs}

    scores = ["r2", "rmse", "mae", "mse", "aare", "correlation"]
    expected_metrics = {f"{prefix}_{score}" for prefix in ("cv", "fold", "cv_cov") for score in scores}
    expected_metrics |= {f"cv_residual_{moment}" for moment in ("mean", "sd", "skewness", "kurtosis")}
    expected_metrics.add("cv_rmse.e")
    for run in [study_run, *family_runs, *trial_runs]:
        assert expected_metrics <= set(run.data.metrics)
        assert run.info.status == "FINISHED"
        assert run.data.tags["seed"] == "0"
        assert len(run.data.tags["data_hash"]) == 64
    assert len(open_client(run_directory).get_metric_history(trial_runs[0].info.run_id, "fold_rmse")) == 5
    for run in family_runs:
        assert {"test_rmse", "test_rmse_low"} <= set(run.data.metrics)


def test_champion_has_plots_and_shap_values_and_runner_up_is_challenger(run_directory):
    client = open_client(run_directory)
    ranking = pd.read_csv(run_directory / "out/leaderboard.csv")["model"].unique()
    champion = client.get_model_version_by_alias("lab", "champion")
    challenger = client.get_model_version_by_alias("lab", "challenger")
    assert [champion.tags["family"], challenger.tags["family"]] == list(ranking)
    expected_artifacts = {
        "parity.png",
        "residuals.png",
        "qq.png",
        "cov.csv",
        "shap-values.csv",
        "shap-beeswarm.png",
        "shap-dependence.png",
        "shap-waterfall.png",
        "shap-importance.csv",
    }
    assert expected_artifacts <= {artifact.path for artifact in client.list_artifacts(champion.run_id)}
    assert not list((run_directory / "out/model").rglob("*.pkl"))


def test_predict_keeps_the_input_rows_and_converts_their_units(run_directory):
    query = pd.DataFrame(
        {"note": ["=1+1", "b"], "T (h)": [1, 1], "PH": [5, 5], C0: [100, 9000], DOSE: [2, 2]}
    )
    query_path = Path("query.csv").resolve()
    output_path = Path("predictions.csv").resolve()
    query.to_csv(query_path, index=False, sep=";")
    run_command("sorbflow", "predict", "lab", query_path, "-o", output_path, cwd=run_directory)

    predictions = pd.read_csv(output_path)
    added_columns = [f"{target}_{suffix}" for target in (Q, E) for suffix in ("pred", "low", "high")]
    assert list(predictions) == [*query, *added_columns, "outside_domain"]
    assert predictions["note"].tolist() == ["'=1+1", "b"]
    assert predictions["outside_domain"].tolist() == [False, True]
    expected = compute_true_uptake(pd.DataFrame({TIME: [60], C0: 100, DOSE: 2, "pH": 5})).item()
    assert predictions[f"{Q}_low"][0] < predictions[f"{Q}_pred"][0] < predictions[f"{Q}_high"][0]
    assert predictions[f"{Q}_pred"][0] == pytest.approx(expected, rel=0.15)


def test_predict_rejects_a_missing_column_and_an_output_that_is_its_input(run_directory):
    make_kinetics().drop(columns="pH").to_csv("query.csv")
    command = ("sorbflow", "predict", run_directory / "out/model", "query.csv")
    assert "no column 'pH'" in run_command(*command, status=2).stderr
    assert "overwrite" in run_command(*command, "-o", "query.csv", status=2).stderr


def test_predict_gives_the_same_result_for_files_and_dataframes(run_directory):
    model_directory = run_directory / "out/model"
    measurements = make_kinetics(1, seed=9)
    query = measurements[INPUTS].iloc[3:]
    given = measurements.iloc[1:3]
    with pd.ExcelWriter("query.xlsx") as workbook:
        query.to_excel(workbook, sheet_name="planned", index=False)
        given[INPUTS].to_excel(workbook, sheet_name="other", index=False)
    given.to_csv("given.csv", index=False, sep=";", decimal=",")

    predictor = sorbflow.load(model_directory)
    expected = predictor.predict(query, given)
    from_frames = sorbflow.predict(predictor, query, given=given)
    from_files = sorbflow.predict(
        model_directory, "query.xlsx", given="given.csv", sheet="planned", decimal=","
    )
    pd.testing.assert_frame_equal(from_frames, expected)
    pd.testing.assert_frame_equal(from_files, expected.reset_index(drop=True), check_dtype=False)
    assert not expected.equals(predictor.predict(query))


@pytest.mark.parametrize("parameter", ["data", "given"])
def test_predict_error_names_the_file_and_the_spreadsheet_row(run_directory, parameter):
    table = make_kinetics(1)
    table.assign(**{DOSE: [2, 2, -1, 2, 2, 2]}).to_csv("invalid.csv", index=False)
    arguments = {"data": table, parameter: "invalid.csv"}
    with pytest.raises(InputError, match=r"invalid\.csv, row 4"):
        sorbflow.predict(run_directory / "out/model", **arguments)


def test_mlflow_loads_the_champion_in_a_new_process_and_serves_it(run_directory):
    query = make_kinetics(2, seed=9)[INPUTS]
    query_path = Path("query.csv").resolve()
    query.to_csv(query_path, index=False)
    expected = sorbflow.load(run_directory / "out/model").predict(query)[f"{Q}_pred"].tolist()
    script = (
        "import mlflow, pandas, sys; model = mlflow.pyfunc.load_model('models:/lab@champion'); "
        "assert len(model.predict(model.input_example)) == 3; "
        "print(model.predict(pandas.read_csv(sys.argv[1])).iloc[:, 0].tolist())"
    )
    process = run_command(sys.executable, "-c", script, query_path, cwd=run_directory)
    assert json.loads(process.stdout) == pytest.approx(expected)

    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["mlflow", "models", "serve", "-m", "models:/lab@champion", "--env-manager", "local"]
    command += ["--host", "127.0.0.1", "--port", port]
    with run_in_background(*command, cwd=run_directory, ready_url=f"{url}/ping"):
        payload = {"dataframe_records": query.to_dict("records")}
        response = requests.post(f"{url}/invocations", json=payload, timeout=30)
    assert [row[f"{Q}_pred"] for row in response.json()["predictions"]] == pytest.approx(expected)


def test_ui_prints_a_link_and_serves_the_experiment_without_exec(run_directory):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    # On Windows, os.execve does not quote its arguments.
    script = "import os, sorbflow.cli; del os.execve; sorbflow.cli.main()"
    command = (sys.executable, "-c", script, "ui", "--port", port)
    with (
        Path("stdout.log").open("w") as log_file,
        run_in_background(*command, cwd=run_directory, ready_url=f"{url}/health", stdout=log_file),
    ):
        response = requests.get(
            f"{url}/api/2.0/mlflow/experiments/get-by-name?experiment_name=lab", timeout=30
        )
    assert response.ok
    assert f"lab: {url}/#/experiments/1/runs?" in Path("stdout.log").read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"features": ["speed"]}, "no column 'speed'"),
        ({"target": TWO_TARGETS}, "Did you mean 'targets'"),
        ({"roles": {"doze": DOSE}}, "Did you mean 'dose'"),
        ({"also": ["forrest"]}, "Did you mean 'forest'"),
        # The file is found in the mirror, so the URL is never requested.
        ({"data": {"url": "http://127.0.0.1/data.csv", "sha256": "0" * 64, "file": "data.csv"}}, "SHA-256"),
    ],
)
def test_invalid_study_is_rejected_and_changes_nothing(run_directory, overrides, message):
    contents_before = read_store_and_outputs(run_directory)
    study = KINETIC_STUDY | {"data": str(run_directory / "data.csv")} | overrides
    command = ("sorbflow", "run", write_yaml("invalid.yaml", study).resolve(), "--out", "out")
    process = run_command(*command, cwd=run_directory, status=2, SORBFLOW_MIRROR=str(run_directory))
    assert message in process.stderr
    assert read_store_and_outputs(run_directory) == contents_before


def test_previous_champion_is_compared_on_new_data_and_promote_rolls_back():
    original = make_central_composite()
    shifted = original.assign(**{E: original[E] - 20})
    first = sorbflow.run(write_study(table=original, study=DESIGNED_STUDY), models="rsm", jobs=1)
    second = sorbflow.run(write_study(table=shifted, study=DESIGNED_STUDY), models="forest", jobs=1)
    assert second.champion == "previous rsm"
    assert "forest" in set(second.leaderboard["model"])
    assert np.allclose(sorbflow.load("ccd").predict(shifted)[f"{E}_pred"], shifted[E], atol=3)

    run_command("sorbflow", "promote", "study.yaml", "--version", first.version)
    assert np.allclose(
        sorbflow.load("models:/ccd@champion").predict(shifted)[f"{E}_pred"], original[E], atol=3
    )
    assert "no version 99" in run_command("sorbflow", "promote", "ccd", "--version", 99, status=2).stderr
    assert "uncalibrated" in first.report.read_text()
    assert "Stationary point" in second.report.read_text()


def test_ensemble_has_a_leaderboard_row_an_mlflow_run_and_a_directory():
    study_path = write_study(table=make_kinetics(10))
    # On one response scale the two families have similar errors, so both are members.
    search = "search: {forest: {response: partition}, boosting: {response: partition}}\n"
    Path("params.yaml").write_text(Path("params.yaml").read_text() + search)
    outputs = sorbflow.run(study_path, models="blend,boosting,forest", jobs=1)
    assert outputs.leaderboard.set_index("model").loc[["blend"], "rmse"].notna().all()
    assert {run.data.tags["family"] for run in search_runs(".", "family")} == {"boosting", "forest", "blend"}
    assert Path(".sorbflow/lab/blend/result.json").exists()


def test_small_study_reports_its_limits_and_a_failing_family_stops_no_other():
    study_path = write_study(table=make_one_factor_at_a_time())
    Path("params.yaml").write_text(Path("params.yaml").read_text() + "search: {forest: {max_depth: -1}}\n")
    outputs = sorbflow.run(study_path, jobs=1)
    leaderboard = outputs.leaderboard.set_index("model")
    assert outputs.champion == "rsm"
    assert "max_depth" in leaderboard.at["forest", "note"]
    assert "test" not in set(leaderboard["protocol"])
    report = outputs.report.read_text()
    assert "time varies in one experiment only" in report
    assert "input is missing" not in report
    assert "corrected for the choice among 2 trials" in report
    scores = leaderboard.loc[["rsm"]].set_index("protocol")
    assert scores["groups"][["cv", "apart"]].tolist() == [28, 1]
    assert outputs.headline.scores.at[Q, "rmse"] >= scores.at["cv", "rmse"]


def test_random_rows_underestimate_a_forests_error_on_the_published_soils(shared_directory):
    outputs = sorbflow.run("soil-cd", models="forest")
    rmse = outputs.leaderboard.set_index("protocol")["rmse"]
    assert 0.6 < rmse["random-rows"] < 0.8
    assert 1.4 < rmse["cv"] < 1.7
    assert outputs.headline.scores["rmse"].item() == rmse["test"]
    assert "already seen other points of the same experiment" in outputs.report.read_text()
