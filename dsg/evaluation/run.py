"""Until its callers use `dsg.evaluation.Evaluation`."""  # SHIM

from types import SimpleNamespace

from datasets_dsg.outputs import OutputFolder

from ..checkpoint import SummarizedDataset
from . import evaluator


class Evaluation(evaluator.Evaluation):
    def __init__(self, model, data, embedder=None):  # noqa
        self.corpus = SummarizedDataset.read(data)
        super().__init__(model, self.corpus, embedder=embedder)

    def run(self, out):  # noqa
        with OutputFolder(out) as folder:
            return self.write(folder, self.predict())

    def trials(self, out):  # noqa
        return [SimpleNamespace(checkpoint=own.checkpoint, rows=[own.interview.row()]) for own in self.predict()]
