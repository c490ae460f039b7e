"""What optics, sensors and file formats do to a training image."""

import math

import torch
from torch import Tensor

from evoseg_fiji.cornea.training.dice import Dice

_BLOCKS = (2, 4, 8, 8, 11, 16, 22)  # a JPEG block's side after the image was rescaled


def focus(dice: Dice, image: Tensor, size: Tensor, coherent: Tensor) -> Tensor:
    """Blur, which may vary across the image, and the marks of a scanner."""
    sigma = size * torch.lerp(dice.log(0.015, 0.17), dice.log(0.005, 0.035), coherent)
    sharp = dice.blur(image, sigma, 1 + dice.maybe(0.25, 0, 1))
    blurred = dice.blur(image, sigma + size * dice.uniform(0.04, 0.25), 1 + dice.maybe(0.3, 0, 1))
    image = torch.lerp(sharp, blurred, dice.chance(0.3) * torch.sigmoid(3 * dice.smooth(3) - 1))
    # Scanners shift every other line, and images may be turned afterwards.
    lines = torch.where(
        dice.chance(0.5) > 0, dice.y + 0 * dice.x, dice.y + dice.x * dice.uniform(-0.7, 0.7)
    )
    zipper = torch.cos(math.pi * lines * dice.uniform(0.7, 1.1))
    shift = (zipper * dice.maybe(0.1 + 0.6 * coherent, 0, 1.5) * (1 + 0.4 * dice.smooth(3))).clamp(
        -1, 1
    )
    shifted = torch.where(shift > 0, image.roll(1, 2), image.roll(-1, 2))
    return torch.lerp(image, shifted, shift.abs()) + zipper * dice.maybe(0.2, 0, 0.15)


def expose(
    dice: Dice, image: Tensor, size: Tensor, coherent: Tensor, plain: Tensor
) -> tuple[Tensor, Tensor]:
    """Light, glare, noise, frames and quantisation. Also returns what is left to be seen."""
    side = dice.side
    contrast = torch.lerp(dice.log(0.03, 0.5), dice.log(0.15, 0.45), coherent)
    contrast = torch.lerp(contrast, dice.uniform(0.2, 0.9), plain)
    light = dice.smooth(3) * dice.uniform(0, 0.22) + dice.ramp() / side * dice.maybe(0.6, 0, 1.5)
    light = dice.uniform(0.3, 0.75) * torch.exp(light * (1 - 0.7 * coherent))
    image = light * (1 + contrast * image).clamp(min=0.03)
    edge = dice.ramp() - side * dice.uniform(0.15, 0.5) + dice.smooth(8) * dice.uniform(0, 3)
    glare = torch.sigmoid(edge / dice.log(0.7, 10)) * dice.chance(0.1)
    image = torch.lerp(image, light + dice.uniform(0.25, 1) + dice.smooth(6) * 0.02, glare)

    noise = dice.noise(dice.log(0.25, 1.3), 1 + dice.maybe(0.3, 0, 1.5))
    loudness = dice.log(0.015, 0.42) * (1 - 0.4 * coherent) * (1 - plain * dice.chance(0.3))
    image = image + noise * contrast * 0.5 * loudness
    softened = dice.blur(image, size * dice.log(0.04, 0.45))
    where = torch.sigmoid((dice.smooth(3) + dice.maybe(0.3, 0, 3)) * dice.log(2, 30))
    image = torch.lerp(image, softened, dice.chance(0.15) * where)

    ramp = dice.ramp()
    curved = ramp + (dice.y**2 + dice.x**2 - ramp**2) * dice.maybe(0.8, 0, 0.003)
    upright = torch.where(dice.chance(0.5) > 0, dice.y + 0 * dice.x, dice.x + 0 * dice.y)
    beyond = torch.lerp(curved, upright * (2 * dice.chance(0.5) - 1), dice.chance(0.5))
    frame = torch.sigmoid((beyond - side * dice.uniform(0.1, 0.48)) / dice.log(0.2, 5))
    frame = frame * dice.chance(0.2)
    seen = (1 - frame) * (1 - glare) * (image < 1)
    image = torch.lerp(
        image.clamp(0, 1), (dice.chance(0.12) - image * dice.maybe(0.5, 0, 0.3)).abs(), frame
    )

    compressed = _compress(dice, image, contrast * dice.log(0.02, 0.5))
    image = torch.lerp(image, compressed.clamp(0, 1), dice.chance(0.35 - 0.3 * coherent))
    levels = dice.log(100, 1000)
    return (image * levels).round() / levels, seen


def _compress(dice: Dice, image: Tensor, coarseness: Tensor) -> Tensor:
    """JPEG's losses: each block's cosine transform is rounded, the finer terms more coarsely."""
    parts, start = [], tuple(torch.randint(22, (2,)).tolist())
    chunks = zip(
        image.roll(start, (1, 2)).tensor_split(len(_BLOCKS)),
        coarseness.tensor_split(len(_BLOCKS)),
        strict=True,
    )
    for block, (part, step) in zip(_BLOCKS, chunks, strict=True):
        index = torch.arange(block, device=dice.device)
        cosines = torch.cos(math.pi * index[:, None] * (index + 0.5) / block)
        cosines = cosines / cosines.norm(dim=1, keepdim=True)
        transform = torch.kron(torch.eye(dice.side // block, device=dice.device), cosines)
        order = index.repeat(dice.side // block)
        step = step * block / 8 * (1 + 0.6 * (order[:, None] + order))
        terms = (transform @ part @ transform.T / step).round() * step
        parts.append(transform.T @ (terms * (torch.maximum(order[:, None], order) < 8)) @ transform)
    return torch.cat(parts).roll((-start[0], -start[1]), (1, 2))
