"""Format version 2: the tag of each part, and the arithmetic that the file's weights were trained for.

A record has its tag and every field of its part, so the fields' names belong to the format. Classes do not.
"""

from typing import Any

from facefit._native import dot, gradients, sampling
from facefit.cascade import features, networks
from facefit.cascade.cascade import Cascade, Retry
from facefit.cascade.heads import LabelOffset, NetworkHead, PoseHead, ScoreHead
from facefit.cascade.hpr_score import FitScorer, Graph
from facefit.cascade.layers import Dense
from facefit.cascade.regressors import Block, Linear, Restart
from facefit.cascade.stages import Expert, MixtureStage, ViewStage
from facefit.detection import layers, scan, verifier
from facefit.detection.convnet import ConvDetector
from facefit.detection.search import Screen, Search
from facefit.schemes import Scheme
from facefit.whole_face import WholeFace

VERSION = 2
MODEL_TAG = "model"  # of a root that is none of the parts; the reader is given its class

PARTS: dict[str, type] = {
    "scheme": Scheme,
    "cascade": Cascade,
    "retry": Retry,
    "stage.mixture": MixtureStage,
    "stage.views": ViewStage,
    "expert": Expert,
    "features": features.Features,
    "dense": Dense,
    "regressor.linear": Linear,
    "regressor.block": Block,
    "regressor.restart": Restart,
    "network": networks.Network,
    "network.output": networks.Output,
    "scorer": FitScorer,
    "scorer.graph": Graph,
    "head.network": NetworkHead,
    "head.score": ScoreHead,
    "head.pose": PoseHead,
    "head.label_offset": LabelOffset,
    "whole_face": WholeFace,
    "search": Search,
    "screen": Screen,
    "detector.convolutional": ConvDetector,
    "detector.verified": verifier.VerifiedDetector,
    "convolution": layers.Convolution,
}

# What the kernels have built in. A file that states other values is refused, and not run wrongly.
ARITHMETIC: dict[str, Any] = {
    "luma": list(sampling.LUMA),
    "pyramid_largest_step": sampling.LARGEST_STEP,
    "pyramid_block_rows": sampling.BLOCK_ROWS,
    "frame_scale": sampling.FRAME_SCALE,
    "orientation_bins": gradients.BINS,
    "descriptor_grid": gradients.GRID,
    "noise_floor": gradients.NOISE_FLOOR,
    "top_activation": dot.TOP_ACTIVATION,
    "collinear": features.COLLINEAR,
    "most_gate": networks.MOST_GATE,
    "detector_outputs": list(layers.OUTPUTS),
    "detector_contrast_reach": scan.CONTRAST_REACH,
    "detector_most_offset": scan.MOST_OFFSET,
    "detector_most_log_size": layers.MOST_LOG_SIZE,
    "patch_blocks": verifier.BLOCKS,
    "patch_contrast_floor": verifier.CONTRAST_FLOOR,
    "patch_colour_floor": verifier.COLOUR_FLOOR,
}
