"""Training on other devices and precisions. `make test-gpu` runs the variants that are marked gpu."""

import logging
import sys

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from safetensors.torch import load_file
from torch.distributed.utils import _to_kwargs

from datasets_dsg.runtime import devices
from dsg.checkpoint import estimate_scores
from modeling_dsg import DsgConfig, DsgError, DsgModel
from tests.support.examples import correlation, new_fit, random_examples
from tests.support.helpers import ROOT, finish, free_port, start
from tests.support.second_device import second_device

GPUS = torch.cuda.device_count() * torch.cuda.is_available()


def on_gpu(*values, count=1):
    marks = [pytest.mark.gpu, pytest.mark.skipif(count > GPUS, reason=f"needs {count} NVIDIA GPU")]
    return pytest.param(*values, marks=marks)


@pytest.fixture
def settings(monkeypatch):
    """Sets variables of the environment. Accelerate keeps one device and precision a process, unless it is reset."""

    def change(**variables):
        AcceleratorState._reset_state(reset_partial_state=True)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    yield change
    change()


@pytest.mark.parametrize(
    ("capability", "variables", "expected"),
    [
        ((9, 0), {}, ("cuda", "bf16")),
        ((7, 5), {}, ("cuda", "fp16")),
        ((9, 0), {"ACCELERATE_MIXED_PRECISION": "no", "LOCAL_RANK": "1"}, ("cuda:1", "no")),
        ((9, 0), {"DSG_DEVICE": "cuda:1", "DSG_PRECISION": "fp16"}, ("cuda:1", "fp16")),
        ((9, 0), {"ACCELERATE_USE_CPU": "true"}, ("cpu", "no")),
        (None, {}, ("mps", "bf16")),
        (None, {"DSG_DEVICE": "cpu"}, ("cpu", "no")),
    ],
)
def test_the_device_and_precision_follow_the_hardware_unless_set(
    capability, variables, expected, settings, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2 if capability else 0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capability))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: not capability)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *version: True)
    settings(**variables)
    assert (str(devices.best_device()), devices.best_precision(devices.best_device())) == expected


def test_a_gpu_whose_driver_is_too_old_is_not_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.best_device().type != "cuda"


def test_a_device_that_is_not_there_is_refused(settings):
    settings(DSG_DEVICE="cuda:99")
    with pytest.raises(DsgError, match="DSG_DEVICE is cuda:99"):
        devices.best_device()


def test_blocks_that_pytorch_keeps_for_reuse_count_as_free(monkeypatch):
    for name, value in {"mem_get_info": (1, 12), "memory_reserved": 10, "memory_allocated": 2}.items():
        monkeypatch.setattr(torch.cuda, name, lambda device, value=value: value)
    assert devices.free_memory(torch.device("cuda")) == 9


def test_training_names_its_device(settings, caplog):
    settings(DSG_DEVICE="cpu")
    devices.announce.cache_clear()
    with caplog.at_level(logging.INFO, "datasets_dsg"):
        new_fit(random_examples(9))
    assert "Training runs on the CPU in float32." in caplog.messages


def test_the_simulated_device_refuses_what_a_gpu_refuses():
    with second_device() as device:
        there = torch.arange(3).to(device)
        assert (there[torch.tensor([2])] + 1).tolist() == [3]
        for mistake in (lambda: torch.arange(3)[there], lambda: there + torch.ones(3), there.double):
            with pytest.raises((RuntimeError, TypeError), match=r"same device|float64"):
                mistake()


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_training_on_a_second_device_gives_the_cpus_scores(recipe, settings, monkeypatch):
    settings(DSG_DEVICE="cpu")
    examples = random_examples(12)
    expected = new_fit(examples, recipe, 1, dropout=0.0, embedding_dropout=0.0).run()

    with second_device() as device:

        def as_ddp_calls_it(model, **arguments):
            return model.forward(**_to_kwargs((), arguments, device, False)[1][0])

        monkeypatch.setattr(DsgModel, "__call__", as_ddp_calls_it)
        monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda parameter: None)
        monkeypatch.setattr(Accelerator, "device", device)
        fitted = new_fit(examples, recipe, 1, dropout=0.0, embedding_dropout=0.0).run()
        assert fitted.model.device == device
        scores = estimate_scores(fitted.model, examples)
        assert len(fitted.model.digest_weights()) == 32
    assert scores == pytest.approx(estimate_scores(expected.model, examples), abs=0.01)


@pytest.mark.parametrize(("device", "precision"), [("cpu", "bf16"), on_gpu("cuda", "bf16"), on_gpu("cuda", "fp16")])
def test_half_precision_learns_the_signal(device, precision, settings):
    settings(DSG_DEVICE=device, DSG_PRECISION=precision)
    fit = new_fit(random_examples(48), "paper", 30, stages=["score"], hidden_size=32)
    assert fit.trainer.accelerator.mixed_precision == precision
    tested = random_examples(40, seed=1)
    assert correlation(estimate_scores(fit.run().model, tested), tested) > 0.8


@pytest.mark.parametrize("device", ["cpu", on_gpu("cuda", count=2)])
def test_two_processes_reach_the_weights_of_one(device, settings, tmp_path):
    settings(DSG_DEVICE=device, DSG_PRECISION="no")
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--mixed_precision", "no"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", free_port()]
    environment = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    environment["ACCELERATE_USE_CPU"] = str(device == "cpu").lower()
    finish(start(*launch, "-m", "tests.support.examples", tmp_path / "two", **environment))
    two = load_file(tmp_path / "two")
    assert two.pop("processes") == 2
    one = new_fit(random_examples(25), "paper", dropout=0.0).run().model.cpu().state_dict()
    torch.testing.assert_close(two, dict(one), atol=1e-4 if device == "cpu" else 2e-3, rtol=0)


@pytest.mark.gpu
@pytest.mark.skipif(not GPUS, reason="needs an NVIDIA GPU")
def test_attention_over_ten_thousand_steps_holds_no_square_matrix():
    model = DsgModel(DsgConfig(text_size=8, stages=["score"])).cuda()
    mask = torch.arange(10_000) < torch.tensor([[10_000], [9_000]])
    torch.cuda.reset_peak_memory_stats()
    with torch.autocast("cuda", torch.float16):
        model(torch.randn(2, 10_000, 8), mask, labels=torch.tensor([3, 20])).loss.backward()
    # Two interviews' four heads would take 1.6 GB for one such matrix.
    assert torch.cuda.max_memory_allocated() < 2**30


def two_replicas_on_the_cpu(model, batch, monkeypatch):
    """PyTorch's replicas, with copies in place of the transfers to two GPUs."""
    replicating = sys.modules["torch.nn.parallel.replicate"]
    copies = lambda tensors, devices, detach=False: [[tensor.clone() for tensor in tensors] for _ in devices]  # noqa: E731
    monkeypatch.setattr(replicating, "_broadcast_coalesced_reshape", copies)
    outputs = [
        replica(**{name: values.chunk(2)[half] for name, values in batch.items()})
        for half, replica in enumerate(replicating.replicate(model, [0, 1]))
    ]
    return {name: torch.cat([output[name].reshape(-1) for output in outputs]) for name in ("loss", "score", "low")}


@pytest.mark.parametrize("device", ["cpu", on_gpu("cuda")])
def test_two_replicas_of_data_parallel_give_the_results_of_one_model(device, settings, monkeypatch):
    settings(DSG_DEVICE=device, DSG_PRECISION="no")
    examples = random_examples(12)
    model, batch = new_fit(examples, epochs=1).run().model, {"labels": torch.tensor(examples.scores).float()}
    for name in examples.inputs.keys():  # noqa: SIM118
        batch[name], batch[f"{name}_mask"] = examples.inputs[name].padded()
    if device == "cpu":
        together = two_replicas_on_the_cpu(model, batch, monkeypatch)
    else:
        together = torch.nn.DataParallel(model, device_ids=[0, GPUS - 1])(**batch)
    halves = [model(**{name: values.chunk(2)[half] for name, values in batch.items()}) for half in (0, 1)]
    for name in ("loss", "score", "low"):
        expected = torch.cat([half[name].reshape(-1) for half in halves])
        torch.testing.assert_close(together[name], expected, atol=1e-3, rtol=0)
    weights = list(model.parameters())
    gradients = [
        torch.autograd.grad(loss, weights) for loss in (together["loss"].sum(), halves[0].loss + halves[1].loss)
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("network", [None, "avec2019", "bilstm", "mult", "cubemlp"])
@pytest.mark.parametrize(("device", "precision"), [on_gpu("cuda", "bf16"), on_gpu("cuda", "fp16")])
def test_what_a_gpu_trained_loads_on_the_cpu_with_the_same_scores(device, precision, network, settings, tmp_path):
    settings(DSG_DEVICE=device, DSG_PRECISION=precision)
    examples, tested = random_examples(72), random_examples(40, seed=1)
    model = new_fit(examples, epochs=6, network=network).run().model
    model.save_pretrained(tmp_path)
    loaded = DsgModel.from_pretrained(tmp_path, trust_remote_code=True)
    assert estimate_scores(loaded, tested) == pytest.approx(estimate_scores(model, tested), abs=0.05)
    assert correlation(estimate_scores(loaded, tested), tested) > 0.8
