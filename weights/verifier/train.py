"""The verifier in PyTorch, whose convolutions and batch normalisation learn fastest on a CPU."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d

from facefit._native.conv import round_convolution
from facefit.detection.layers import COS, N_INPUTS, OUTPUTS, Convolution
from facefit.detection.verifier import INSIDE
from facefit.training.log import TrainingLog
from facefit.training.solvers.descent import orthogonalised
from weights.precision import mixed_precision
from weights.verifier.examples import Examples

_LAYERS = ((32, 1), (32, 2), (48, 1), (64, 2), (80, 1), (96, 2), (128, 1))  # outputs and stride; all are 3×3
_BATCH = 128
_INPUT_GAIN = 5.0
_RATE = 3e-3
_MUON_RATE = 0.01
_MUON_DECAY = 0.04
_MOMENTUM = 0.9
_BOX_WEIGHTS = (2.0, 2.0, 1.5, 0.3, 0.7)  # in the loss, of the outputs after the logit
_SAVE_EVERY = 500
_CORRECTING_BATCH = 1024


def _centring() -> Tensor:
    """The linear map that centres a patch's channels, and leaves what is beyond the picture at 0."""
    matrix = _INPUT_GAIN * torch.eye(N_INPUTS)
    matrix[INSIDE] = -_INPUT_GAIN / 2
    matrix[INSIDE, INSIDE] = 1
    return matrix


def _network() -> nn.Sequential:
    blocks = []
    n_inputs = N_INPUTS
    for number, (n_outputs, stride) in enumerate(_LAYERS, 1):
        padding = int(number < len(_LAYERS))  # the last is needed only at the middle of its 3×3 map
        convolution = nn.Conv2d(n_inputs, n_outputs, 3, stride, padding, bias=False)
        blocks.append(nn.Sequential(convolution, nn.BatchNorm2d(n_outputs), nn.ReLU(inplace=True)))
        n_inputs = n_outputs
    last = nn.Conv2d(n_inputs, len(OUTPUTS), 1)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias).data[COS] = 1
    return nn.Sequential(*blocks, last).to(memory_format=torch.channels_last)


def train_verifier(examples: Examples, steps: int, checkpoint: Path) -> tuple[Convolution, ...]:
    torch.manual_seed(0)
    network = _network()
    kernels = [block[0].weight for block in network[:-1]]
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    others = [tensor for tensor in network.parameters() if all(tensor is not kernel for kernel in kernels)]
    optimizer = torch.optim.AdamW(others, weight_decay=0.01, fused=True)
    done = 0
    if checkpoint.exists():
        done, weights, moments, momenta, errors = torch.load(checkpoint)
        network.load_state_dict(weights)
        optimizer.load_state_dict(moments)
        examples.errors = errors.numpy()

    log = TrainingLog(verbose=True)
    losses = []
    for step in range(done + 1, steps + 1):
        batch = examples.batch(_BATCH, np.random.default_rng(step))
        patches = (torch.from_numpy(batch.patches) @ _centring()).permute(0, 3, 1, 2)
        with mixed_precision(patches.device):
            features = network[:-1](patches)
        outputs = network[-1](features.float()).flatten(1)
        is_face = torch.from_numpy(batch.is_face).float()
        mistaken = binary_cross_entropy_with_logits(outputs[:, 0], is_face)
        misplaced = (outputs[:, 1:] - torch.from_numpy(batch.targets)).abs() @ torch.tensor(_BOX_WEIGHTS)
        network.zero_grad()
        (mistaken + (misplaced * is_face).mean()).backward()
        examples.learn_from(batch, outputs[:, 0].detach().numpy())

        share = min(step / 50, 1 - (step - 1) / steps)
        optimizer.param_groups[0]["lr"] = _RATE * share
        optimizer.step()
        for kernel, momentum in zip(kernels, momenta, strict=True):
            momentum.mul_(_MOMENTUM).add_(kernel.grad)
            update = orthogonalised((kernel.grad + _MOMENTUM * momentum).flatten(1)).view(kernel.shape)
            kernel.data -= _MUON_RATE * share * (update + _MUON_DECAY * kernel.data)

        losses.append(mistaken.item())
        if step % _SAVE_EVERY == 0 or step == steps:
            state = (
                step,
                network.state_dict(),
                optimizer.state_dict(),
                momenta,
                torch.from_numpy(examples.errors),
            )
            torch.save(state, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            log.say(f"verifier, step {step} of {steps}: loss {np.mean(losses[-_SAVE_EVERY:]):.3f}")
    return exported(network, examples.batch(_CORRECTING_BATCH, np.random.default_rng(0)).patches)


@torch.no_grad()
def exported(network: nn.Sequential, patches: np.ndarray) -> tuple[Convolution, ...]:
    """With the centring and the batch normalisation folded into the weights.

    The kernels round the weights coarsely. The biases take up the mean of that error on these patches.
    """
    *blocks, last = network.eval()
    convolutions = [nn.utils.fuse_conv_bn_eval(block[0], block[1]) for block in blocks] + [last]
    first = convolutions[0].weight
    first.copy_(torch.einsum("ij,ojyx->oiyx", _centring(), first))
    values = torch.from_numpy(patches).permute(0, 3, 1, 2)
    layers = []
    for convolution in convolutions:
        # For a smaller file.
        weights = convolution.weight.permute(2, 3, 1, 0).detach().contiguous().half().numpy()
        whole, scale, _ = round_convolution(weights)
        rounded = torch.from_numpy(whole * scale).view(weights.shape).permute(3, 2, 0, 1)
        exact = convolution(values)
        bias = (exact - conv2d(values, rounded, None, convolution.stride, convolution.padding)).mean(
            (0, 2, 3)
        )
        layers.append(Convolution(weights, bias.numpy(), convolution.stride[0]))
        values = exact.relu()
    return tuple(layers)
