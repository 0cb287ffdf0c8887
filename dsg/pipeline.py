"""Importing this module registers `pipeline("depression-assessment", model=MODEL)`."""

from collections.abc import Iterator
from typing import Any

from transformers import AutoModel, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from .assessment.record import Assessment
from .assessor import Assessor, Source
from .checkpoint import Checkpoint
from .checkpoint.examples import attach_embedder


class DepressionAssessmentPipeline(Pipeline):
    """Takes what `Assessor` takes, and returns what `dsg assess` writes as JSON. A list is several interviews.

    Keyword arguments are that command's options, such as `participant_only=True` or `llm="openai:MODEL"`.
    """

    _load_processor = True
    _load_tokenizer = False
    _load_image_processor = False
    _load_feature_extractor = False
    _latest: tuple[dict[str, Any], Assessor] | None = None

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return options, {}, {}

    def preprocess(self, interview: Source, embedder: str | None = None, **options: Any) -> Assessment:
        """All the work is here, since the steps between an interview and its tensors cannot be batched by a loader."""
        if embedder or self._latest is None:
            attach_embedder(self.processor, embedder)
        if self._latest is None or self._latest[0] != options:
            self._latest = options, Assessor(Checkpoint.of(self.model, self.processor), **options)
        return self._latest[1](interview)

    def _forward(self, assessment: Assessment) -> Assessment:
        return assessment

    def postprocess(self, assessment: Assessment) -> dict[str, Any]:
        return assessment.to_dict()

    def get_iterator(
        self, inputs: Any, _workers: int, _batch_size: int, *parameters: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        """Interviews are no tensors for a `DataLoader` to collate."""
        return (self.run_single(interview, *parameters) for interview in inputs)


PIPELINE_REGISTRY.register_pipeline("depression-assessment", DepressionAssessmentPipeline, pt_model=AutoModel)
