"""DSG's text encoders against ONNX Runtime in int8, on one core. It needs: pip install onnx onnxruntime

python benchmarks/encoders.py utterances.csv [--preset tiny]    an embedder, on consultations' turns
python benchmarks/encoders.py utterances.csv --finder           the finder's encoder, on their windows
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer
from workloads import consultations

from datasets_dsg.findings.network import windows
from datasets_dsg.findings.small import WEIGHTS, adapt, load_encoder, load_tokenizer
from datasets_dsg.findings.statements import statements
from datasets_dsg.runtime.batching import batches_by_length
from datasets_dsg.runtime.embedding import find_embedder
from datasets_dsg.runtime.encoders import Batch, Int8Encoder, PaddedEncoder, Tokens
from dsg.presets import PRESETS

Encode = Callable[[Tokens], Iterable[Batch]]
ROUNDS = 3


class LastStates(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor) -> Any:
        return self.model(input_ids=tokens, attention_mask=mask).last_hidden_state


class OnnxEncoder:
    """With fused layers, weights scaled for each channel, and sorted batches that hold little padding."""

    def __init__(self, model: Any, folder: Path) -> None:
        self.padding, example = model.config.pad_token_id, torch.tensor([[1, 1, 1], [1, 1, 0]])
        exported, quantized = str(folder / "exported.onnx"), str(folder / "quantized.onnx")
        axes = {name: {0: "texts", 1: "length"} for name in ("tokens", "mask")}
        module = LastStates(model).eval()
        torch.onnx.export(
            module, (example + 5, example), exported, input_names=[*axes], dynamic_axes=axes, dynamo=False
        )
        fused = optimize_model(exported, "bert", model.config.num_attention_heads, model.config.hidden_size)
        print("Fused:", {name: count for name, count in fused.get_fused_operator_statistics().items() if count})
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(fused.model, quantized, per_channel=True, reduce_range=True, extra_options=options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(quantized, settings)

    def __call__(self, texts: Tokens) -> Iterator[Batch]:
        for batch in batches_by_length(list(map(len, texts)), torch.device("cpu")):
            tokens = nn.utils.rnn.pad_sequence([torch.tensor(texts[index]) for index in batch], True, self.padding)
            mask = tokens != self.padding
            inputs = zip(self.session.get_inputs(), (tokens, mask), strict=True)
            feed = {
                given.name: values.to(torch.int32 if "32" in given.type else torch.long) for given, values in inputs
            }
            (states,) = self.session.run(None, {name: values.numpy() for name, values in feed.items()})
            yield batch, torch.from_numpy(states), mask


def embedder_work(utterances: Path, preset: str, size: int) -> tuple[Any, Tokens]:
    folder = find_embedder(PRESETS[preset].embedder).folder
    # Without repeats, which DSG would embed only once.
    texts = list(dict.fromkeys(text for interview in consultations(utterances, size) for text in interview.texts))
    model = AutoModel.from_pretrained(folder, attn_implementation="eager")
    return model, AutoTokenizer.from_pretrained(folder)(texts, truncation=True).input_ids


def finder_work(utterances: Path, size: int) -> tuple[Any, Tokens]:
    model, tokenizer = load_encoder(torch.float32), load_tokenizer()
    model.set_attn_implementation("eager")
    adapt(model, load_file(WEIGHTS))
    said = (statements(interview.turns) for interview in consultations(utterances, size))
    texts = [window.tokens for dialogue in said for window in windows(dialogue, tokenizer)]
    # With the whole vocabulary, ONNX Runtime's quantiser needs over 19 GB.
    used = sorted({*range(8), *(token for text in texts for token in text)})
    model.set_input_embeddings(nn.Embedding.from_pretrained(model.get_input_embeddings().weight[used]))
    return model, [list(map(used.index, text)) for text in texts]


def mean_states(encode: Encode, texts: Tokens) -> Tensor:
    vectors: dict[int, Tensor] = {}
    for batch, states, mask in encode(texts):
        vectors.update(zip(batch, (states * mask[..., None]).sum(1), strict=True))
    return nn.functional.normalize(torch.stack([vectors[index] for index in range(len(texts))]))


def timed(encode: Encode, texts: Tokens) -> tuple[float, Tensor]:
    start = time.process_time()
    vectors = mean_states(encode, texts)
    return time.process_time() - start, vectors


@torch.no_grad()
def compare(model: Any, texts: Tokens) -> None:
    seconds, exact = timed(PaddedEncoder(model), texts)
    print(f"{len(texts)} texts, {sum(map(len, texts))} tokens. DSG in float32: {seconds:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        baseline = OnnxEncoder(model, Path(folder))
    encoders: dict[str, Encode] = {"ONNX Runtime": baseline, "DSG": Int8Encoder(copy.deepcopy(model))}
    rounds = [[timed(encode, texts) for encode in encoders.values()] for _ in range(ROUNDS)]
    for (name, encode), runs in zip(encoders.items(), zip(*rounds, strict=True), strict=True):
        seconds, vectors = min(runs, key=lambda run: run[0])
        alone = torch.cat([mean_states(encode, [text]) for text in texts[:4]])
        print(
            f"{name} in int8: {seconds:.2f} s. Mean cosine with float32 {(vectors * exact).sum(1).mean():.4f}. "
            f"A unit vector moves by up to {(alone - vectors[:4]).norm(dim=1).max():.4f} with its batch."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("utterances", type=Path)
    parser.add_argument("--preset", choices=PRESETS, default="small")
    parser.add_argument("--size", type=int, default=24, help="consultations")
    parser.add_argument("--finder", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.finder:
        compare(*finder_work(options.utterances, options.size))
    else:
        compare(*embedder_work(options.utterances, options.preset, options.size))
