"""Fine-tuning the teacher, with a checkpoint every few minutes."""

from collections.abc import Callable
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader

from facefit._util.parallel import cores
from facefit.training.log import TrainingLog
from weights.teacher.examples import Example
from weights.teacher.network import Teacher, Votes
from weights.teacher.rounds import Round

_HEAD_RATE = 10  # times the top block's
_RATE_A_BLOCK = 0.85  # going down
_DECAY = 0.05
_WARM_UP = 100  # steps
_SAVE_EVERY = 300  # seconds
_MOST_WORKERS = 16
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
    device = teacher.device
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

    def batch_of(step: int) -> list[Tensor]:
        random = np.random.default_rng([step, schedule.number])
        crops, *labels = map(
            np.stack, zip(*(draw(sides[step - 1], random) for _ in range(schedule.batch)), strict=True)
        )
        return [torch.as_tensor(crops), *(torch.as_tensor(label, dtype=torch.float32) for label in labels)]

    steps = range(done + 1, len(sides) + 1)
    workers = min(cores() - 1, _MOST_WORKERS) if device.type == "cuda" else 0  # only a GPU waits for examples
    batches = DataLoader(steps, batch_size=None, collate_fn=batch_of, num_workers=workers)
    losses = []
    saved_at = monotonic()
    for step, fields in zip(steps, log.track(batches, len(steps), "teacher"), strict=True):
        share = min(step / _WARM_UP, 1, 1.25 * (1 - (step - 1) / len(sides)))
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = schedule.rate * rate * share
        batch = Example(*(field.to(device) for field in fields))
        loss = _loss(teacher(batch.crop, batch.convention, batch.mirrored), batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(teacher.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.detach())
        if monotonic() > saved_at + _SAVE_EVERY or step == len(sides):
            torch.save((step, teacher.state_dict(), optimizer.state_dict()), checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            log.say(f"step {step}: loss {torch.stack(losses).mean():.3f}, {report(sides[step - 1])}")
            losses.clear()
            saved_at = monotonic()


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
