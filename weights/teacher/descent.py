"""Fine-tuning the teacher, with a checkpoint every few minutes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from facefit.training.log import TrainingLog
from weights.teacher.examples import Example
from weights.teacher.network import Teacher, Votes
from weights.teacher.rounds import Round

_BATCH = 8
_HEAD_RATE = 10  # times the top block's
_RATE_A_BLOCK = 0.85  # going down
_DECAY = 0.05
_WARM_UP = 100  # steps
_SAVE_EVERY = 100
_REPORT_EVERY = 500
_NEARBY = 0.06  # the deviation of the tokens that should vote for a point, in sides of the crop
_DISTANCE_UNIT = 0.02


def fine_tune(
    teacher: Teacher,
    draw: Callable[[int, np.random.Generator], Example],
    schedule: Round,
    checkpoint: Path,
    report: Callable[[int], str],
) -> None:
    """`draw` and `report` are given the side."""
    device = next(teacher.parameters()).device
    log = TrainingLog(verbose=True)
    sides = schedule.sides
    rates = [_HEAD_RATE, *(_RATE_A_BLOCK**depth for depth in range(len(teacher.blocks)))]
    groups = [{"params": part.parameters()} for part in (teacher.head, *reversed(teacher.blocks))]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=_DECAY, fused=True)
    done = 0
    if checkpoint.exists():
        done, weights, moments = torch.load(checkpoint, map_location=device)
        teacher.load_state_dict(weights)
        optimizer.load_state_dict(moments)

    losses = []
    for step in range(done + 1, len(sides) + 1):
        side = sides[step - 1]
        share = min(step / _WARM_UP, 1, 1.25 * (1 - (step - 1) / len(sides)))
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = schedule.rate * rate * share
        random = np.random.default_rng([step, *checkpoint.stem.encode()])
        fields = zip(*(draw(side, random) for _ in range(_BATCH)), strict=True)
        batch = Example(
            *(torch.as_tensor(np.stack(field), dtype=torch.float32, device=device) for field in fields)
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            votes = teacher(batch.crop, batch.merl_rav, batch.mirrored)
        loss = _loss(votes, batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(teacher.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
        if step % _SAVE_EVERY == 0 or step == len(sides):
            torch.save((step, teacher.state_dict(), optimizer.state_dict()), checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            news = report(side) if step % _REPORT_EVERY == 0 or step == len(sides) else ""
            log.say(f"step {step} of {len(sides)}: loss {np.mean(losses[-_SAVE_EVERY:]):.3f} {news}")


def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)


def _loss(votes: Votes, batch: Example) -> Tensor:
    truth = batch.points[:, None]
    nearby = (-0.5 * ((votes.tokens[:, None] - truth) / _NEARBY).square().sum(dim=-1)).softmax(dim=1)
    of_point = (votes.points - batch.points).norm(dim=-1) / _DISTANCE_UNIT
    of_votes = (nearby * (votes.votes - truth).norm(dim=-1)).sum(dim=1) / _DISTANCE_UNIT
    of_weights = -(nearby * votes.log_weights).sum(dim=1)
    covered = binary_cross_entropy_with_logits(votes.covered, batch.covered, batch.covered_weights)
    behind = binary_cross_entropy_with_logits(votes.behind, batch.behind, batch.behind_weights)
    return (
        ((of_point + 0.5 * of_votes + 0.3 * of_weights) * batch.point_weights).mean() + 2 * covered + behind
    )
