"""Importing this module registers `pipeline("depression-assessment", model=MODEL)`."""

from pathlib import Path
from typing import Any

from transformers import AutoModel, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from .assessment.assessor import Assessor
from .assessment.build import Assessment
from .checkpoint.baselines import Baselines
from .checkpoint.corpus import Row
from .checkpoint.folder import Checkpoint, locate


class DepressionAssessmentPipeline(Pipeline):
    """Takes what `dsg assess` takes, or a dataset row, and returns what `dsg assess` writes as JSON.

    Keyword arguments are that command's options, such as `participant_only=True` or `llm="openai:MODEL"`.
    """

    _load_processor = True
    _load_tokenizer = False
    _load_image_processor = False
    _load_feature_extractor = False

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return options, {}, {}

    def preprocess(
        self, interview: str | Path | Row, embedder: str | None = None, **options: Any
    ) -> tuple[Assessor, Row]:
        self.processor.load_embedder(embedder)
        checkpoint = Checkpoint(self.model, self.processor, Baselines.load(locate(self.model.name_or_path)))
        assessor = Assessor(checkpoint, **options)
        row = {"caveat": ""} | interview if isinstance(interview, dict) else assessor.read(interview)
        return assessor, row if row.get("summarized_by") else assessor.summarize([row])[0]

    def _forward(self, inputs: tuple[Assessor, Row]) -> Assessment:
        assessor, row = inputs
        return assessor.assess(row)

    def postprocess(self, assessment: Assessment) -> Assessment:
        return assessment

    def get_iterator(self, inputs: Any, _workers: int, _batch_size: int, *parameters: dict[str, Any]) -> Any:
        """Interviews are no tensors for a `DataLoader` to collate."""
        return (self.run_single(interview, *parameters) for interview in inputs)


PIPELINE_REGISTRY.register_pipeline("depression-assessment", DepressionAssessmentPipeline, pt_model=AutoModel)
