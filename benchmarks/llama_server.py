"""Puts the prompts that DSG's engine was given to llama.cpp's server, on this machine."""

import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx2
import torch

from datasets_dsg.runtime.decoding import Prompt, answer_together
from datasets_dsg.runtime.prefixes import shared_length

# Prompts that can be sent at one time, in groups that share their material.
Round = list[Sequence[Prompt]]
SLOTS = 8


@contextmanager
def recorded_rounds() -> Iterator[list[Round]]:
    rounds: list[Round] = []

    def record(model: Any, groups: Iterable[Sequence[Prompt]], *others: Any) -> Iterator[list[Prompt]]:
        rounds.append(list(groups))
        return answer_together(model, rounds[-1], *others)

    with patch("datasets_dsg.runtime.local.answer_together", record):
        yield rounds


@contextmanager
def serving(program: Path, model: Path, context: int) -> Iterator[httpx2.Client]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = {"model": model, "port": port, "parallel": SLOTS, "ctx-size": SLOTS * context}
    options |= {"host": "127.0.0.1", "threads": torch.get_num_threads()}
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    command = [str(program), "--no-warmup", *flags]
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server, client:
        try:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.1)
            yield client
        finally:
            server.terminate()


def replay(rounds: Sequence[Round], program: Path, model: Path) -> None:
    """Groups run side by side. A group's prompts follow one another in a slot, sorted so as to share the most."""
    longest = max(len(prompt.tokens) + prompt.budget for groups in rounds for group in groups for prompt in group)
    with serving(program, model, longest + 8) as client, ThreadPoolExecutor(SLOTS) as pool:

        def send(group: Sequence[Prompt], slot: int) -> int:
            read = 0
            for prompt in sorted(group, key=lambda prompt: prompt.tokens):
                body = {"prompt": prompt.tokens, "n_predict": len(prompt.generated) or 1, "id_slot": slot}
                body |= {"n_probs": 20 if prompt.choices else 0, "temperature": 0, "ignore_eos": True}
                read += client.post("/completion", json=body).raise_for_status().json()["timings"]["prompt_n"]
            return read

        held: dict[int, list[int]] = {slot: [] for slot in range(SLOTS)}
        read = 0
        for groups in rounds:
            for start in range(0, len(groups), SLOTS):
                together = groups[start : start + SLOTS]
                read += sum(pool.map(send, together, _slots_for(together, held)))
    print(f"llama.cpp read {read:,} prompt tokens")


def _slots_for(groups: Sequence[Sequence[Prompt]], held: dict[int, list[int]]) -> list[int]:
    """For each group the slot that holds most of its prompt, or else the one that has least to lose."""
    slots: list[int] = []
    for first, *_ in groups:
        shared = {slot: shared_length([first.tokens, kept]) for slot, kept in held.items() if slot not in slots}
        slots.append(max(shared, key=lambda slot: 2 * shared[slot] - len(held[slot])))
        held[slots[-1]] = first.tokens
    return slots
