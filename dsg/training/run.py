"""Until its callers use `job`."""

from ..checkpoint import SummarizedDataset
from ..checkpoint.examples import typed
from ..hub.card import write_card
from .job import TrainingJob, check_replaceable, train  # noqa: F401


class Training(TrainingJob):
    def __init__(self, corpus, options, processor=None):
        super().__init__(SummarizedDataset(corpus.manifest, typed(corpus.rows)), options, processor)

    def run(self, out):
        super().run(out)
        write_card(out)
