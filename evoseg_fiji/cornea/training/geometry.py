"""Where each pixel of a training image lies in a warped mosaic."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from evoseg_fiji.cornea.training.mosaics import CELLS, GRID, SIDE
from evoseg_fiji.cornea.training.sampler import Sampler


@dataclass(frozen=True)
class Geometry:
    """Fields of the shape (batch, side, side). Lengths are in mean cell widths."""

    y: Tensor
    x: Tensor
    cell: Tensor
    neighbour: Tensor
    """The cell across the nearest border."""
    offset: tuple[Tensor, Tensor]
    """From the cell's centre."""
    neighbour_offset: tuple[Tensor, Tensor]
    depth: Tensor
    """Distance from the nearest border."""
    round_depth: Tensor
    """Depth in the cell with its corners rounded off; negative in the corners."""
    direction: Tensor
    """The angle of the nearest border's outward normal."""


def lay_out(draw: Sampler, size: Tensor, discs: Tensor, nearest: Tensor) -> Geometry:
    """Cut each image out of one of the mosaics, with cells `size` pixels wide."""
    angle, stretch = draw.uniform(0, 2 * math.pi), draw.maybe(0.6, 0, 0.22).exp()
    y = (draw.y * angle.cos() + draw.x * angle.sin()) * stretch / size
    x = (draw.x * angle.cos() - draw.y * angle.sin()) / stretch / size
    for grain, amount in [(1.6, 0.22), (0.45, 0.06), (0.13, 0.018)]:
        warp = draw.noise(grain * size, count=2) * draw.maybe(0.7, 0, amount)
        y, x = y + warp[0], x + warp[1]

    mosaic = torch.randint(len(discs), (draw.batch,), device=draw.device)
    on_y, on_x = (y + draw.uniform(0, SIDE)) % SIDE, (x + draw.uniform(0, SIDE)) % SIDE
    row, column = ((v * (GRID / SIDE)).long().clamp(max=GRID - 1) for v in (on_y, on_x))
    candidates = nearest[mosaic[:, None, None], row * GRID + column].permute(3, 0, 1, 2).long()
    candidates = candidates.contiguous()
    rows = candidates + CELLS * torch.arange(draw.batch, device=draw.device)[:, None, None]

    # Each cell has its own metric, which bends the borders: small cells bulge into large ones.
    site_y, site_x, radius, centre_y, centre_x = discs[mosaic].unbind(2)
    bulge = (0.57 / radius) ** draw.maybe(0.7, 0, 1.3)[:, 0]
    plus, cross = (
        torch.randn(2, *radius.shape, device=draw.device).clamp(-2, 2)
        * draw.maybe(0.6, 0, 0.17)[:, 0]
    )
    dy = (on_y - site_y.take(rows) + SIDE / 2) % SIDE - SIDE / 2
    dx = (on_x - site_x.take(rows) + SIDE / 2) % SIDE - SIDE / 2
    shear = (bulge * cross).take(rows)
    slope_y = (bulge * (1 + plus)).take(rows) * dy + shear * dx
    slope_x = (bulge * (1 - plus)).take(rows) * dx + shear * dy
    power = dy * slope_y + dx * slope_x - (bulge * radius**2).take(rows)

    lowest, own = power.min(0, keepdim=True)
    normal_y, normal_x = slope_y.gather(0, own) - slope_y, slope_x.gather(0, own) - slope_x
    depths = ((power - lowest) / (2 * torch.hypot(normal_y, normal_x) + 1e-6)).scatter(0, own, 9)
    depth, across = depths.min(0, keepdim=True)
    rounding = draw.uniform(0.03, 0.15)

    def offset(which: Tensor) -> tuple[Tensor, Tensor]:
        cell = rows.gather(0, which)[0]
        return dy.gather(0, which)[0] - centre_y.take(cell), dx.gather(0, which)[0] - centre_x.take(
            cell
        )

    return Geometry(
        y=y,
        x=x,
        cell=candidates.gather(0, own)[0],
        neighbour=candidates.gather(0, across)[0],
        offset=offset(own),
        neighbour_offset=offset(across),
        depth=depth[0],
        round_depth=-rounding * torch.logsumexp(depths / -rounding, 0),
        direction=torch.atan2(normal_y.gather(0, across), normal_x.gather(0, across))[0],
    )
