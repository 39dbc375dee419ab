"""The seeded, resumable training loop and its optimisers."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from training.sampling import DEVICE

_LOG_INTERVAL = 50
_CHECKPOINT_INTERVAL = 100


class Muon(torch.optim.Optimizer):
    """Momentum with each filter bank's update orthogonalised (Jordan et al., 2024).

    PyTorch's own Muon takes matrices only. Filter banks of one shape are processed as one batch.
    """

    def __init__(self, filters: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for weight in filters:
            by_shape[weight.shape].append(weight)
        groups = [{"params": weights} for weights in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = [weight.data for weight in group["params"]]
            gradient = torch.stack([weight.grad for weight in group["params"]]).flatten(2)
            state = self.state[group["params"][0]]
            velocity = state.setdefault("velocity", torch.zeros_like(gradient))
            update = gradient.lerp(velocity.lerp_(gradient, 0.1), 0.9)
            update /= update.norm(dim=(1, 2), keepdim=True) + 1e-7
            for _ in range(4):
                gram = update @ update.mT
                polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                update = torch.baddbmm(update, polynomial, update, beta=3.4445)
            for weight, change in zip(weights, update, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(change.view(weight.shape), alpha=group["lr"])


def make_optimizers(network: nn.Module, filter_rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the hidden convolutions, and AdamW for the first layer, the heads and the norms."""
    filters: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for weight in network.parameters():
        is_hidden = weight.ndim == 4 and weight.shape[1] > 1 and 6 < weight.shape[0] < 256
        (filters if is_hidden else others).append(weight)
    adam = torch.optim.AdamW(others, 0.0015, weight_decay=0.02, fused=True)
    return [Muon(filters, filter_rate, 0.02), adam]


def start_run(description: str | None, steps: int, batch_size: int) -> argparse.Namespace:
    """Parse the flags that all recipes share, with these defaults, and seed PyTorch."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--batch-size", type=int, default=batch_size)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    return parser.parse_args()


def use_mixed_precision() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")


def train_network(
    network: nn.Module,
    optimizers: list[torch.optim.Optimizer],
    compute_losses: Callable[[], dict[str, Tensor]],
    step_count: int,
    target: Path,
    warmup_fraction: float = 0.025,
) -> None:
    """Train to `step_count` and save the weights as `target`. Resumes from its checkpoint."""
    checkpoint = target.with_suffix(".checkpoint")
    rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers]
    parts: list[Any] = [network, *optimizers]
    first_step = 0
    if checkpoint.exists():
        first_step, states = torch.load(checkpoint, DEVICE)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    network.train()
    started = time.monotonic()
    for step in range(first_step, step_count):
        # A seed per step makes a resumed run draw the same batches.
        torch.manual_seed(step + 1)
        progress = (step + 0.5) / step_count
        losses = compute_losses()
        network.zero_grad()
        torch.autograd.backward(torch.stack(list(losses.values())).sum())
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimizer, base_rates in zip(optimizers, rates, strict=True):
            for group, rate in zip(optimizer.param_groups, base_rates, strict=True):
                group["lr"] = rate * min(progress / warmup_fraction, 1 - progress)
            optimizer.step()
        if step % _LOG_INTERVAL == 0 or step - first_step in (10, 40):
            values = " ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
            print(f"{target.stem} {step} {time.monotonic() - started:.1f}s {values}", flush=True)
        if (step + 1) % _CHECKPOINT_INTERVAL == 0:
            incomplete = checkpoint.with_suffix(".partial")
            torch.save((step + 1, [part.state_dict() for part in parts]), incomplete)
            incomplete.replace(checkpoint)
    network.eval()
    torch.save({key: value.cpu() for key, value in network.state_dict().items()}, target)


def print_accuracy(name: str, logits: Tensor, targets: Tensor) -> None:
    truth = targets.argmax(1)
    correct = (logits.argmax(1) == truth).float()
    recall = torch.stack([correct[truth == label].mean() for label in truth.unique()]).mean()
    print(f"{name}: accuracy {correct.mean():.3f}, mean recall {recall:.3f}", flush=True)
