"""Puts the prompts that DSG's engine was given to llama.cpp's server, on this machine."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import repeat
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx2
import numpy as np
import torch

from datasets_dsg.runtime.decoding import Prompt, answer_together
from datasets_dsg.runtime.prefixes import shared_length

# Prompts that can be sent at one time, in groups that share their material.
Round = list[Sequence[Prompt]]
GROUPS_AT_ONCE = 4


@contextmanager
def recorded_rounds() -> Iterator[list[Round]]:
    rounds: list[Round] = []

    def record(model: Any, groups: Iterable[Sequence[Prompt]], *others: Any) -> Iterator[list[Prompt]]:
        rounds.append(list(groups))
        return answer_together(model, rounds[-1], *others)

    with patch("datasets_dsg.runtime.local.answer_together", record):
        yield rounds


@contextmanager
def serving(program: Path, model: Path, slots: int, context: int) -> Iterator[httpx2.Client]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    saved = tempfile.TemporaryDirectory()
    options = {"model": model, "port": port, "parallel": slots, "ctx-size": slots * context, "cache-ram": 0}
    options |= {"host": "127.0.0.1", "threads": torch.get_num_threads(), "slot-save-path": saved.name}
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    command = [str(program), "--no-warmup", *flags]
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False)
    with saved, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server, client:
        try:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(0.1)
            yield client
        finally:
            server.terminate()


def _complete(client: httpx2.Client, prompts: Iterable[Prompt], slot: int) -> int:
    """One after another. Returns how many tokens the server had to read."""
    read = 0
    for prompt in prompts:
        body = {"prompt": prompt.tokens, "n_predict": len(prompt.generated) or 1, "id_slot": slot}
        body |= {"n_probs": 20 if prompt.choices else 0, "temperature": 0, "ignore_eos": True}
        read += client.post("/completion", json=body).raise_for_status().json()["timings"]["prompt_n"]
    return read


def _send(client: httpx2.Client, group: Sequence[Prompt], slots: range) -> int:
    """What the prompts share is read once and copied to the other slots, which then work side by side."""
    prompts, slots, read = np.array(sorted(group, key=lambda prompt: prompt.tokens)), slots[: len(group)], 0
    if len(slots) > 1:
        trunk = group[0].tokens[: shared_length([prompt.tokens[:-1] for prompt in group])]
        read += _complete(client, [Prompt(trunk)], slots[0])
        for slot in slots:
            action = {"action": "save" if slot == slots[0] else "restore"}
            client.post(f"/slots/{slot}", params=action, json={"filename": f"trunk{slots[0]}"}).raise_for_status()
    with ThreadPoolExecutor(len(slots)) as pool:
        return read + sum(pool.map(_complete, repeat(client), np.array_split(prompts, len(slots)), slots))


def replay(rounds: Sequence[Round], program: Path, model: Path, slots_per_group: int) -> None:
    longest = max(len(prompt.tokens) + prompt.budget for groups in rounds for group in groups for prompt in group)
    at_once = min(GROUPS_AT_ONCE, max(map(len, rounds)))
    held: dict[range, list[int]] = {range(n * slots_per_group, (n + 1) * slots_per_group): [] for n in range(at_once)}
    read = 0
    with serving(program, model, at_once * slots_per_group, longest + 8) as client, ThreadPoolExecutor(at_once) as pool:
        for groups in rounds:
            for start in range(0, len(groups), at_once):
                together = groups[start : start + at_once]
                read += sum(pool.map(_send, repeat(client), together, _slots_for(together, held)))
    print(f"llama.cpp read {read:,} prompt tokens")


def _slots_for(groups: Sequence[Sequence[Prompt]], held: dict[range, list[int]]) -> list[range]:
    """For each group the slots that hold most of its prompt, or else those that have least to lose."""
    chosen: list[range] = []
    for first, *_ in groups:
        shared = {slots: shared_length([first.tokens, kept]) for slots, kept in held.items() if slots not in chosen}
        chosen.append(max(shared, key=lambda slots: 2 * shared[slots] - len(held[slots])))
        held[chosen[-1]] = first.tokens
    return chosen
