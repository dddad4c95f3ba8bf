"""`watch` on a real language model. It needs `pip install transformers`, and downloads distilbert/distilgpt2."""

import time
from pathlib import Path

import ml_dtypes  # noqa: F401 (loading it takes a moment, once, which is no cost of a step)
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from adam_conformance import watch

NAME, STEPS = "distilbert/distilgpt2", 30


def run(dtype: torch.dtype) -> None:
    torch.manual_seed(0)
    text = Path(__file__).parent.parent.joinpath("docs/error-model.md").read_text(encoding="utf-8")
    tokens = AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids[0]
    model = AutoModelForCausalLM.from_pretrained(NAME).to(dtype).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, weight_decay=0.01)

    # Hooks run in the order of their registration, so these enclose the watcher's. The noise of a whole step
    # is larger than its overhead.
    marks: list[float] = []

    def mark_time() -> None:
        optimizer.register_step_pre_hook(lambda *_: marks.append(time.perf_counter()))
        optimizer.register_step_post_hook(lambda *_: marks.append(time.perf_counter()))

    mark_time()
    watcher = watch(optimizer, names=model.named_parameters())
    mark_time()
    start = time.perf_counter()
    for step in range(STEPS):
        batch = tokens[step * 64 : step * 64 + 128].view(2, 64)
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        optimizer.step()
    share = (sum(marks[1::2]) - sum(marks[::2])) / (time.perf_counter() - start)
    print(f"{dtype}: watching took {share:.2%} of the time.", *str(watcher.report()).splitlines()[:2])


if __name__ == "__main__":
    run(torch.float32)
    run(torch.bfloat16)
