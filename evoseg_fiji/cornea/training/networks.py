"""The two networks. Both take a grey image from 0 to 1 whose sides are multiples of 16."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from evoseg_fiji.cornea.network import SIZE_BINS


def _smooth(image: Tensor, step: int) -> Tensor:
    """A blur about `step` pixels wide, made at low resolution."""
    coarse = functional.avg_pool2d(image, step)
    coarse = functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)
    return functional.interpolate(coarse, scale_factor=step, mode="bilinear")


def _local_contrast(image: Tensor) -> Tensor:
    """The image's deviation from its surroundings in units of their spread, at two scales."""
    channels = []
    for step in (4, 16):
        detail = image - _smooth(image, step)
        channels.append(detail / (_smooth(detail.abs(), max(step, 8)) + 0.001))
    return torch.cat(channels, 1).clamp(-6, 6)


def _layer(before: int, after: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_layer(width, width), _layer(width, width)[:2])

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(features + self.body(features))


class _Network(nn.Module):
    def forward(self, image: Tensor) -> Tensor:
        contrast = _local_contrast(image).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.bfloat16, enabled=image.is_cuda):
            return self.logits(contrast).float()


class BorderNetwork(_Network):
    """A U-Net that gives the logits of border, cell centre and bare patch for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 96, 96]
        pairs = list(itertools.pairwise(widths))
        first = nn.Sequential(_layer(2, widths[0], 2, 6), _layer(widths[0], widths[0]))
        deeper = [nn.Sequential(_layer(a, b, 2), _Residual(b)) for a, b in pairs]
        self.down = nn.ModuleList([first, *deeper])
        self.narrow = nn.ModuleList([_layer(b, a, kernel=1) for a, b in reversed(pairs)])
        self.up = nn.ModuleList([_Residual(a) for a, _ in reversed(pairs)])
        self.head = nn.Conv2d(widths[0], 3 * 4, 3, padding=1)
        nn.init.constant_(self.head.bias, -2)

    def logits(self, features: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        for narrow, stage, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            wide = functional.interpolate(narrow(features), scale_factor=2).to(skip.dtype)
            features = stage(skip + wide)
        return functional.pixel_shuffle(self.head(features), 2)


class ScoutNetwork(_Network):
    """For each 16 × 16 block, the logits of each cell width with dark, then bright borders."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Sequential(
            _layer(2, 16, 2, 4),
            _layer(16, 32, 2),
            _layer(32, 32),
            _layer(32, 48, 2),
            _Residual(48),
            _layer(48, 64, 2),
            _Residual(64),
            nn.Conv2d(64, 2 * len(SIZE_BINS), 1),
        )
