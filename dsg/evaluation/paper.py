"""The paper's experiments and its figures (Teng et al., arXiv:2604.11334). None was measured here."""

from dataclasses import dataclass
from typing import Any

# Tables 1 and 2, on each corpus's test set.
PUBLISHED = {
    "edaic": {
        "AVEC2019 Baseline": {"ccc": 0.111, "mae": 6.37},
        "AFT": {"ccc": 0.443, "mae": 5.66},
        "Wu et al.": {"ccc": 0.451, "mae": 5.44},
        "Teng et al.": {"ccc": 0.466, "mae": 5.21},
        "TensorFormer": {"ccc": 0.493, "mae": 5.13},
        "MIMRL": {"ccc": 0.580, "mae": 4.36},
        "CubeMLP": {"ccc": 0.583, "mae": 4.37},
        "Van Steijn et al.": {"ccc": 0.62},
        "Yuan et al.": {"ccc": 0.676, "mae": 3.98},
        "EP": {"ccc": 0.688, "mae": 3.89},
        "GPT-o3 zero shot": {"ccc": 0.698, "mae": 3.67},
        "The paper's system": {"ccc": 0.717, "mae": 3.32},
    },
    "cmdc": {
        "Bi-LSTM": {"rmse": 5.67, "mae": 4.55},
        "MulT": {"rmse": 5.61, "mae": 4.32},
        "PIE": {"rmse": 5.56, "mae": 4.58},
        "The paper's system": {"rmse": 3.81, "mae": 2.79},
    },
}
TABLE_NUMBERS = {"edaic": 1, "cmdc": 2}
HEADLINES = {corpus: rows["The paper's system"] for corpus, rows in PUBLISHED.items()}
ZERO_SHOT = {"edaic": PUBLISHED["edaic"]["GPT-o3 zero shot"]}
TABLE_TITLES = {3: "Modalities", 4: "Fusion modules", 5: "The summary that guides the score"}


@dataclass(frozen=True)
class Ablation:
    table: int
    name: str
    # The fields of `DsgConfig` that differ from the full model.
    changes: dict[str, Any]
    # On E-DAIC's test set.
    ccc: float
    mae: float

    def paper_figures(self, corpus: str) -> dict[str, float]:
        if corpus == "edaic":
            return {"ccc": self.ccc, "mae": self.mae}
        return {} if self.changes else HEADLINES.get(corpus, {})


def _only(letters: str) -> dict[str, Any]:
    switches = {"T": "use_text", "A": "use_audio", "V": "use_video", "S": "use_summary"}
    return {switch: False for letter, switch in switches.items() if letter not in letters} | {"use_findings": False}


def _off(*parts: str) -> dict[str, Any]:
    return {f"use_{part}": False for part in parts}


ABLATIONS = (
    Ablation(3, "T", _only("T"), 0.577, 4.05),
    Ablation(3, "A", _only("A"), 0.288, 6.41),
    Ablation(3, "V", _only("V"), 0.323, 5.76),
    Ablation(3, "S", _only("S"), 0.653, 3.63),
    Ablation(3, "T+A", _only("TA"), 0.595, 3.97),
    Ablation(3, "T+A+V", _only("TAV"), 0.602, 3.95),
    Ablation(3, "T+A+V+S", {}, 0.717, 3.32),
    Ablation(4, "None", _off("gate", "cross_attention", "attention_pooling"), 0.677, 3.88),
    Ablation(4, "Gate", _off("cross_attention", "attention_pooling"), 0.688, 3.84),
    Ablation(4, "Gate+BCA", _off("attention_pooling"), 0.703, 3.51),
    Ablation(4, "Gate+BCA+AP", {}, 0.717, 3.32),
    Ablation(5, "Stage 1", {"score_summary": "screening"}, 0.683, 3.61),
    Ablation(5, "Stage 2", {"score_summary": "severity", "stages": ["screening", "score"]}, 0.708, 3.55),
    Ablation(5, "Stage 3", {}, 0.717, 3.32),
)


def how_this_run_differs(llm: str, embedder: str) -> str:
    return (
        f"The paper's summaries came from GPT-o3 and these from {llm}, with other prompts. It embedded with a "
        f"Qwen3-Embedding model and this run with {embedder}. It gives no layer sizes, features or seeds, so those "
        "are DSG's, and its Stage 2 prompt may have held the true label, where DSG uses the predicted one."
    )
