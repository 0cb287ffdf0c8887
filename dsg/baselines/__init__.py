"""The systems that DSG is compared with. Each network is one file, and is loaded just as a user's would be.

They were written from their published descriptions, and read DSG's inputs.
"""

from dataclasses import dataclass
from pathlib import Path

DSG, ZERO_SHOT = "dsg", "zero-shot"


@dataclass(frozen=True)
class Rival:
    title: str
    # As "file:Class" in this folder. The zero-shot estimate has no network.
    network: str | None
    source: str
    departures: str


RIVALS = {
    "avec2019": Rival(
        "AVEC 2019 baseline",
        "avec2019.py:RecurrentBaseline",
        "Ringeval et al., AVEC 2019",
        "The original trains a model for each set of audio or video features, and then averages their estimates. "
        "Here the branches train together, and text has a branch too.",
    ),
    "bilstm": Rival(
        "Bi-LSTM",
        "bilstm.py:BiLstm",
        "Zou et al., IEEE Transactions on Affective Computing 2023",
        "Each modality has its LSTM, and they are joined afterwards, because their steps need not be aligned. "
        "The sizes are ours.",
    ),
    "mult": Rival(
        "MulT",
        "mult.py:MulT",
        "Tsai et al., ACL 2019",
        "It has two layers in each Transformer, and averages the steps where the original takes the last. "
        "With one modality, only its self-attention is left.",
    ),
    "cubemlp": Rival(
        "CubeMLP",
        "cubemlp.py:CubeMlp",
        "Sun et al., ACM Multimedia 2022",
        "Each interview is averaged down, or stretched, to 16 steps. No axis shrinks between the blocks, and each "
        "layer norm runs over the channels, so that one modality is enough.",
    ),
    "emotion-prompt": Rival(
        "Emotion prompt",
        "emotion_prompt.py:EmotionPrompt",
        "EP, as Teng et al. describe it in arXiv:2604.11334",
        "It is DSG's fusion network, guided only by the first stage's brief summary of the emotional state. "
        "That summary also names symptoms, so it tells more than a summary of emotions alone would.",
    ),
    "item-ratings": Rival(
        "Item ratings",
        "item_ratings.py:ItemRatings",
        "AIDA, Lee et al. 2026",
        "The LLM rates only the nine PHQ items, with DSG's prompts. The linear model is fitted by gradient descent.",
    ),
    ZERO_SHOT: Rival(
        "Zero-shot",
        None,
        "Teng et al., arXiv:2604.11334",
        "It is the total that the dataset's LLM gave with DSG's prompts, and no label touches it. Where the LLM "
        "refused, the training mean stands in. It exists only for the PHQ.",
    ),
}


def rival_location(name: str) -> str | None:
    """What `Architecture.named` takes, for a rival that has a network."""
    network = RIVALS[name].network if name in RIVALS else None
    return network and str(Path(__file__).parent / network)
