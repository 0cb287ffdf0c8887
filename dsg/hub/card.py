"""Fills in a model's Hub card from its checkpoint and, once it is evaluated, its results."""

import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from datasets_dsg.private_files import write_private
from modeling_dsg.scales import get_scale

from ..evaluation.display import METRIC_TITLES, describe_results, plain

CORPUS_TITLES = {"edaic": "E-DAIC", "daic-woz": "DAIC-WOZ", "cmdc": "CMDC"}
# The figures of a smaller group could give away a member's score.
SMALLEST_GROUP = 5
MODEL_PLACEHOLDER = 'MODEL = "path/to/model"'


def population_title(training: Mapping[str, Any]) -> str:
    return "a simulated cohort" if training["simulated"] else CORPUS_TITLES.get(training["corpus"], "a private study")


def write_card(folder: Path, results: Mapping[str, Any] | None = None) -> None:
    config, processor = (json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "processor_config"))
    training = config["training"]
    name = f"dsg-{'simulated' if training['simulated'] else training['corpus']}"
    measured = results["metrics"] if results and results["people"] >= SMALLEST_GROUP else {}
    eval_results = [
        EvalResult(
            task_type="depression-assessment",
            dataset_type=name.removeprefix("dsg-"),
            dataset_name=f"{population_title(training)}, {results['tested_on']}",
            metric_type=metric,
            metric_name=title,
            metric_value=round(measured[metric]["value"], 4),
        )
        for metric, title in METRIC_TITLES.items()
        if results and measured and measured[metric]["value"] is not None
    ]
    metadata = ModelCardData(
        model_name=name,
        eval_results=eval_results or None,
        library_name="transformers",
        language=[language for language in training["population"]["languages"] if language != "other"] or None,
        # Weights may be bound by the terms of the data that they were trained on.
        license="apache-2.0" if training["simulated"] else "other",
        tags=["dsg", "depression", "multimodal", "custom_code", *["synthetic"] * training["simulated"]],
    )
    card = ModelCard.from_template(
        metadata,
        template_str=(files("dsg.hub") / "template.md").read_text("utf-8"),
        name=name,
        scale=get_scale(config["scale"]),
        config=config,
        training=training,
        processor=processor,
        population=population_title(training),
        results=describe_results(results, SMALLEST_GROUP) if results else None,
        model_line=MODEL_PLACEHOLDER,
        plain=plain,
    )
    write_private(folder / "README.md", str(card))
