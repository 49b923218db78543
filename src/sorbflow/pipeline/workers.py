"""What a run's worker processes import while the parent reads the table and opens the MLflow store."""

import importlib


def import_worker_modules() -> None:
    """Import the code that fits and draws."""
    from sorbflow.models.registry import get_families

    get_families()
    importlib.import_module("sorbflow.model_selection.cross_validation")
    importlib.import_module("sorbflow.pipeline.experiment")
