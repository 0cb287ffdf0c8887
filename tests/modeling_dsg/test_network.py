import itertools
import math

import numpy as np
import pytest
import torch
from torch import nn
from transformers import AutoModel

from modeling_dsg import DsgConfig, DsgError, DsgModel
from modeling_dsg.layers import Dropout
from modeling_dsg.losses import ccc_loss, stage_loss
from modeling_dsg.scales import SCALES

SIZES = {"text": 12, "audio": 5, "video": 7}
WIDTH, HEADS = 16, 2
SWITCHES = ["text", "audio", "video", "summary", "gate", "cross_attention", "attention_pooling"]


def new_model(**changes):
    torch.manual_seed(0)
    sizes = {f"{name}_size": size for name, size in SIZES.items()}
    model = DsgModel(DsgConfig(hidden_size=WIDTH, num_attention_heads=HEADS, intermediate_size=24, **sizes, **changes))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.scalers["labels"].mean.fill_(12)
    return model.eval()


def new_inputs(batch=4, turns=30):
    inputs = {
        name: torch.randn(batch, steps, SIZES[name]) for name, steps in (("text", turns), ("audio", 3), ("video", 4))
    }
    return inputs | {"summaries": torch.randn(batch, 4, SIZES["text"])}


def stock_attention(ours=None):
    stock = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True).eval()
    if ours:
        stock.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
        stock.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
        stock.out_proj.load_state_dict(ours.output.state_dict())
    return stock


def stock_transformer(encoder, steps):
    for layer in encoder.layers:
        stock = nn.TransformerEncoderLayer(WIDTH, HEADS, 24, batch_first=True, norm_first=True).eval()
        stock.self_attn = stock_attention(layer.attention)
        stock.norm1, stock.norm2 = layer.attention_norm, layer.feed_forward_norm
        stock.linear1, stock.linear2 = layer.feed_forward[0], layer.feed_forward[3]
        steps = stock(steps)
    return encoder.norm(steps)


def as_printed(network, inputs, summary):
    """Equations 1 to 5 on stock modules, with no shortcut."""
    h = {}
    for name, encoder in network.encoders.items():
        waves = itertools.product(range(inputs[name].shape[1]), (math.sin, math.cos), range(0, WIDTH, 2))
        positions = torch.tensor([wave(step / 10_000 ** (i / WIDTH)) for step, wave, i in waves]).view(-1, WIDTH)
        h[name] = stock_transformer(encoder.encoder, encoder.project(inputs[name]) + positions)
    h_s = network.summary(summary)[:, None]
    gates = torch.sigmoid(h_s @ network.gate.weight.T + network.gate.bias)
    g_t, g_a, g_v = gates.split(1, dim=2)
    h_cat = torch.cat([g_t * h["text"], g_v * h["video"], g_a * h["audio"]], 1)
    z1 = stock_attention(network.cross_attention.summary_to_steps)(h_s, h_cat, h_cat)[0]
    # Its query and key weights stay random: they cannot matter.
    back = stock_attention()
    back.in_proj_weight.data[2 * WIDTH :] = network.cross_attention.value.weight
    back.in_proj_bias.data[2 * WIDTH :] = network.cross_attention.value.bias
    back.out_proj.load_state_dict(network.cross_attention.output.state_dict())
    z2 = back(h_cat, h_s, h_s)[0].mean(1, keepdim=True)
    with_cls = torch.cat([network.pooling.cls.expand(len(h_s), 1, WIDTH), h_cat], 1)
    h_cls = stock_transformer(network.pooling.encoder, with_cls)[:, :1]
    return network.head(torch.cat([h_s, h_cls, z1, z2], 2)[:, 0]), gates[:, 0]


def concordance(x, y):
    return 2 * np.corrcoef(x, y)[0, 1] * x.std() * y.std() / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


@pytest.mark.parametrize("turns", [5, 40])
@torch.no_grad()
def test_the_model_equals_the_papers_equations(turns):
    model, inputs = new_model(num_encoder_layers=2, num_fusion_layers=2), new_inputs(16, turns)
    stages, summaries = model.members[0], inputs["summaries"]
    # Centre the screening logits, so that both Stage 2 summaries get used.
    stages["screening"].head[3].bias -= as_printed(stages["screening"], inputs, summaries[:, 0])[0].mean(0)
    screening, gates = as_printed(stages["screening"], inputs, summaries[:, 0])
    positive = screening.argmax(1)
    assert 0 < positive.sum() < 16
    severity = as_printed(stages["severity"], inputs, summaries[range(16), 1 + positive])[0]
    score = as_printed(stages["score"], inputs, summaries[:, 3])[0][:, 0] + 12
    labels = torch.arange(16) + 6
    loss = nn.functional.cross_entropy(screening, (labels >= 10).long())
    loss += nn.functional.cross_entropy(severity, labels // 5) + 1 - concordance(score.numpy(), labels.numpy())

    output = model(**inputs, labels=labels)
    ours = (output.screening_logits, output.severity_logits, output.score, output.gates[:, 0], output.loss)
    torch.testing.assert_close(ours, (screening, severity, score, gates, loss), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(model(**inputs).severity_logits, output.severity_logits)


@pytest.mark.parametrize("changes", [{}, {"use_attention_pooling": False}, {"residual_z2": True, "num_members": 2}])
def test_padding_on_either_side_changes_nothing(changes):
    model, inputs = new_model(**changes), new_inputs()
    padded = dict(inputs)
    for name, size in SIZES.items():
        junk = torch.full((4, 2, size), torch.nan if name == "audio" else 99.0)
        padded[name] = torch.cat([junk, inputs[name], junk], 1)
        padded[f"{name}_mask"] = nn.functional.pad(torch.ones(inputs[name].shape[:2]), (2, 2))
    torch.testing.assert_close(dict(model(**padded)), dict(model(**inputs)), equal_nan=True)


@pytest.mark.parametrize("lengths", [[3, 0, 9, 1], [50, 0, 7, 33]])
@pytest.mark.parametrize("changes", [{"num_fusion_layers": 2}, {"use_attention_pooling": False, "residual_z2": True}])
def test_an_interview_scores_the_same_in_any_batch(lengths, changes):
    model, inputs = new_model(**changes), new_inputs(turns=max(lengths))
    inputs["text_mask"] = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    inputs |= {f"{name}_mask": inputs["text_mask"][:, : inputs[name].shape[1]] for name in ("audio", "video")}
    together = model(**inputs).score
    alone = torch.cat([model(**{name: x[[row]] for name, x in inputs.items()}).score for row in range(4)])
    torch.testing.assert_close(together, alone)
    weights = list(model.members[0]["score"].parameters())
    gradients = [torch.autograd.grad(scores.sum(), weights) for scores in (together, alone)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("lengths", [[3, 0, 9], [50, 0, 7]])
def test_half_precision_stays_close(lengths):
    model, inputs = new_model(residual_z2=True, stages=["score"]), new_inputs(3, max(lengths))
    inputs["text_mask"] = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    with torch.autocast("cpu", torch.bfloat16):
        output = model(**inputs, labels=torch.tensor([1, 8, 20]))
    output.loss.backward()
    torch.testing.assert_close(output.score, model(**inputs).score, atol=0.2, rtol=0)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = Dropout(share)(torch.ones(20_001, 4))
    assert (dropped == 0).float().mean(0) == pytest.approx(share, abs=0.01)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert torch.equal(Dropout(share).eval()(dropped), dropped)


@pytest.mark.parametrize("name", [*SIZES, "summaries"])
@pytest.mark.parametrize("changes", [{}, {"use_text": False, "use_video": False}])
def test_a_missing_input_is_finite_and_equals_a_masked_one(name, changes):
    model, inputs = new_model(**changes), new_inputs()
    masked = inputs | {f"{name}_mask": torch.zeros(inputs[name].shape[:2])}
    with torch.no_grad():
        assert model(**masked).score.isfinite().all()
        torch.testing.assert_close(model(**masked).score, model(**inputs | {name: None}).score)
    model.train()(**masked, labels=torch.tensor([1, 8, 12, 20])).loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_every_combination_of_switches_uses_all_its_weights():
    for values in itertools.product([True, False], repeat=len(SWITCHES)):
        changes = {f"use_{name}": value for name, value in zip(SWITCHES, values, strict=True)}
        if not any(values[:4]):
            with pytest.raises(DsgError, match="switched off"):
                new_model(**changes)
            continue
        model = new_model(**changes, stages=["score"])
        model(**new_inputs(), labels=torch.tensor([1, 8, 12, 20])).loss.backward()
        assert all(parameter.grad is not None for parameter in model.parameters()), changes


@pytest.mark.parametrize(("switch", "name"), [("text", "text"), ("video", "video"), ("summary", "summaries")])
def test_an_input_matters_only_while_it_is_switched_on(switch, name):
    inputs = new_inputs()
    changed = inputs | {name: inputs[name] + 1}
    for is_on in (True, False):
        model = new_model(**{f"use_{switch}": is_on})
        assert torch.equal(model(**inputs).score, model(**changed).score) != is_on


@pytest.mark.parametrize(("name", "shape"), [("ratings", (9, 5)), ("impression", (1, 6)), ("findings", (1, 36))])
def test_ratings_impression_and_findings_guide_the_fusion_only_when_asked(name, shape):
    inputs = new_inputs()
    for is_on in (True, False):
        model = new_model(enrich_summary=is_on, use_findings=True, impression_size=6)
        given = model(**inputs, **{name: torch.rand(4, *shape)})
        assert torch.equal(given.gates, model(**inputs).gates) != is_on


def test_a_reloaded_model_gives_the_same_output(tmp_path):
    model, inputs = new_model(use_blend=True, num_members=2, margins={"text+audio+video": 3.0}), new_inputs()
    for buffer in model.buffers():
        buffer.copy_(torch.rand_like(buffer) + 0.1)
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(dict(AutoModel.from_pretrained(tmp_path)(**inputs)), dict(model(**inputs)))


def test_forward_changes_nothing_even_in_training():
    model, inputs = new_model(margins={"text+audio+video": 3.0}), new_inputs()
    model.config.weights_digest = model.digest_weights()
    config, interval = model.config.to_dict(), model(**inputs).low
    model.train()(**inputs, labels=torch.tensor([1, 8, 12, 20])).loss.backward()
    assert model.config.to_dict() == config and not model.has_changed()
    assert torch.equal(model.eval()(**inputs).low, interval)
    model.train()
    torch.optim.SGD(model.parameters(), 0.1).step()
    assert model.eval()(**inputs).low.isnan().all()


def test_hidden_states_are_what_each_predictor_reads():
    model, inputs = new_model(num_members=2), new_inputs()
    assert model(**inputs).hidden_states is None
    output = model(**inputs, output_hidden_states=True)
    assert [states.shape for states in output.hidden_states] == [(4, 2, 4 * WIDTH)] * 3
    logits = [member["screening"].head(output.hidden_states[0][:, index]) for index, member in enumerate(model.members)]
    torch.testing.assert_close(torch.stack(logits).mean(0), output.screening_logits)


def test_an_input_that_is_switched_off_at_loading_counts_as_missing(tmp_path):
    model, inputs = new_model(use_blend=True, margins={"text+audio+video": 3.0, "text+video": 5.0}), new_inputs()
    model.save_pretrained(tmp_path)
    deaf = AutoModel.from_pretrained(tmp_path, use_audio=False)(**inputs)
    torch.testing.assert_close(dict(deaf), dict(model(**inputs | {"audio": None})))
    assert AutoModel.from_pretrained(tmp_path, dropout=0.3)(**inputs).low.isfinite().all()
    assert AutoModel.from_pretrained(tmp_path, use_gate=False)(**inputs).low.isnan().all()


def test_a_later_checkpoint_format_is_refused():
    with pytest.raises(DsgError, match="format version 4"):
        DsgConfig(format_version=4)


def test_ccc_loss_equals_the_formula():
    x, y = np.random.default_rng(0).normal([[3], [5]], [[1], [4]], (2, 50))
    assert ccc_loss(torch.tensor(x + y / 2), torch.tensor(y)).item() == pytest.approx(
        1 - concordance(x + y / 2, y), 1e-5
    )


@pytest.mark.parametrize(("estimates", "labels"), [([3.0], [5]), ([5.0], [5]), ([1.0, 2], [4, 4]), ([4.0, 4], [4, 4])])
def test_ccc_loss_stays_finite_without_spread(estimates, labels):
    estimates = torch.tensor(estimates, requires_grad=True)
    (loss := ccc_loss(estimates, torch.tensor(labels))).backward()
    assert loss.item() == 1 and estimates.grad.isfinite().all()


def test_labels_follow_the_published_cut_points():
    scores, bands = [0, 4, 5, 9, 10, 14, 15, 19, 20, 27], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    scale = SCALES["phq9"]
    assert scale.band_index(scores).tolist() == bands
    assert scale.is_positive(scores).tolist() == [False] * 4 + [True] * 6
    assert stage_loss("severity", 50 * torch.eye(5)[bands], torch.tensor(scores).float(), scale) < 1e-6
    assert scale.rounded([4.49, 4.5, 9.5]).tolist() == [4, 5, 10]
