"""DINOv2-small with a head in which every token votes for every point."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Model

from weights.precision import mixed_precision
from weights.sources import DINOV2

PATCH = 14  # pixels a token
N_POINTS = 68

_BLOCKS = 10
_FROZEN_BLOCKS = 2  # they change little, and cost a backward pass
_TAPS = (4, 7, 10)  # the blocks whose tokens the head reads
_UNITS = 384
_RADIUS = 0.52  # of the disc of tokens that is kept, in sides of the crop: the corners hold no face
_REACH = 0.08  # the scale of a vote's offset, in sides of the crop
_MEAN = (123.7, 116.3, 103.5)
_DEVIATION = (58.4, 57.1, 57.4)


class Votes(NamedTuple):
    """For n crops, t tokens and p points. Lengths are in sides of the crop, from its centre."""

    tokens: Tensor  # (t, 2)
    log_weights: Tensor  # (n, t, p)
    votes: Tensor  # (n, t, p, 2)
    points: Tensor  # (n, p, 2)
    covered: Tensor  # (n, p) logits: something lies in front
    behind: Tensor  # (n, p) logits: the head itself hides the point


class Teacher(nn.Module):
    """300W and MERL-RAV place some points differently, and neither is symmetric. So the head is told whose way to
    follow, and whether the picture is mirrored. The open model's labels have one convention, 0."""

    def __init__(self, work: Path) -> None:
        super().__init__()
        backbone = Dinov2Model.from_pretrained(DINOV2.folder(work))
        width = backbone.config.hidden_size
        self.embeddings = backbone.embeddings.requires_grad_(False)
        self.blocks = backbone.encoder.layer[:_BLOCKS]
        self.blocks[:_FROZEN_BLOCKS].requires_grad_(False)
        self.head = nn.ModuleDict(
            {
                "hidden": nn.Linear(len(_TAPS) * width, _UNITS),
                "convention": nn.Linear(3, _UNITS, bias=False),
                "votes": nn.Linear(_UNITS, 3 * N_POINTS),
                "hiding": nn.Linear(_UNITS, 2 * N_POINTS),
            }
        )
        nn.init.zeros_(self.head["convention"].weight)
        nn.init.normal_(self.head["votes"].weight, std=0.01)
        nn.init.constant_(self.head["hiding"].bias, -2.5)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, crops: Tensor, convention: Tensor, mirrored: Tensor) -> Votes:
        """`crops` are (n, side, side, 3) bytes. `convention` is (n,) from 0 for 300W's to 1 for MERL-RAV's."""
        with mixed_precision(self.device):
            return self._votes(crops, convention, mirrored)

    def _votes(self, crops: Tensor, convention: Tensor, mirrored: Tensor) -> Votes:
        count, side = crops.shape[:2]
        pixels = (crops - torch.tensor(_MEAN).to(crops.device)) / torch.tensor(_DEVIATION).to(crops.device)
        steps = (torch.arange(side // PATCH, device=crops.device) + 0.5) * PATCH / side - 0.5
        places = torch.cartesian_prod(steps, steps).flip(1)
        is_kept = places.norm(dim=1) < _RADIUS
        tokens = self.embeddings(pixels.permute(0, 3, 1, 2))[:, functional.pad(is_kept, (1, 0), value=True)]
        taps = []
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if number in _TAPS:
                taps.append(functional.layer_norm(tokens[:, 1:], tokens.shape[-1:]))

        hidden = self.head["hidden"](torch.cat(taps, dim=-1))
        told = torch.stack([convention, mirrored * convention, mirrored * (1 - convention)], dim=-1)
        units = functional.gelu(hidden + self.head["convention"](told)[:, None])
        raw = self.head["votes"](units).float().view(count, -1, N_POINTS, 3)
        log_weights = raw[..., 0].log_softmax(dim=1)
        votes = places[is_kept][:, None] + _REACH * raw[..., 1:]
        weights = log_weights.exp()[..., None]
        hiding = self.head["hiding"](functional.gelu(hidden)).float().view(count, -1, N_POINTS, 2)
        covered, behind = (weights.detach() * hiding).sum(dim=1).unbind(-1)
        return Votes(places[is_kept], log_weights, votes, (weights * votes).sum(dim=1), covered, behind)
