import logging

import pytest
import torch

from datasets_dsg.runtime import devices, int8
from dsg import presets
from dsg.presets import PRESETS, choose_preset


@pytest.fixture
def machine(monkeypatch):
    def pretend(kind, gibibytes, has_int8=True):
        monkeypatch.setattr(devices, "best_device", lambda: torch.device(kind))
        monkeypatch.setattr(devices, "total_memory", lambda device: gibibytes * 2**30)
        monkeypatch.setattr(int8, "is_quickest", lambda: has_int8 and kind == "cpu")
        presets._announce.cache_clear()

    return pretend


@pytest.mark.parametrize(
    ("hardware", "expected"),
    [
        (("cuda", 11.6), "default"),
        (("cuda", 9.8), "medium"),
        (("cuda", 4), "small"),
        (("mps", 32), "default"),
        (("mps", 16), "medium"),
        (("mps", 8), "small"),
        (("cpu", 128), "medium"),
        (("cpu", 15.4), "medium"),
        (("cpu", 7.7), "small"),
        (("cpu", 64, False), "small"),
    ],
)
def test_without_a_preset_one_that_suits_the_machine_is_chosen_and_named_once(hardware, expected, machine, caplog):
    machine(*hardware)
    with caplog.at_level(logging.INFO, "dsg"):
        assert choose_preset(None) == choose_preset(None, None) == PRESETS[expected]
    (message,) = caplog.messages
    assert f"preset {expected} " in message


def test_what_the_user_names_does_not_depend_on_the_machine(machine):
    machine("cpu", 4)
    assert choose_preset("default") == choose_preset(None, PRESETS["default"].llm) == PRESETS["default"]
    chosen = choose_preset(None, "somebody/chat-model")
    assert (chosen.max_tokens, chosen.embedder) == (512, PRESETS["small"].embedder)
