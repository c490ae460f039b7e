"""Train a network on generated images and write it as ONNX.

python -m evoseg_fiji.cornea.training borders OUT_DIR --seconds 240
"""

import argparse
import io
import math
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from evoseg_fiji.cornea.network import SIZE_BINS
from evoseg_fiji.cornea.training.geometry import lay_out
from evoseg_fiji.cornea.training.mosaics import make_mosaic
from evoseg_fiji.cornea.training.networks import BorderNetwork, ScoutNetwork
from evoseg_fiji.cornea.training.render import Scene
from evoseg_fiji.cornea.training.sampler import Sampler

SIDE = 160
MARGIN = 8  # cut off, because the blurs wrap around
_INNER = (..., slice(MARGIN, -MARGIN), slice(MARGIN, -MARGIN))


def border_batch(draw: Sampler, discs: Tensor, nearest: Tensor) -> tuple[Tensor, Tensor]:
    size = draw.log(14.5, 25)
    image, maps, _ = Scene(draw, lay_out(draw, size, discs, nearest), size).render(0.06)
    return image[:, None][_INNER], maps[_INNER]


def scout_batch(draw: Sampler, discs: Tensor, nearest: Tensor) -> tuple[Tensor, Tensor]:
    """Where no cells can be seen, every answer is equally right."""
    size = draw.log(SIZE_BINS[0], SIZE_BINS[-1])
    image, _, shown = Scene(draw, lay_out(draw, size, discs, nearest), size).render(0.15)
    bright = draw.chance(0.5)[:, None]
    bins = torch.tensor(SIZE_BINS, device=draw.device).float()[:, None, None]
    answer = torch.softmax(-0.5 * (torch.log(size[:, None] / bins) / 0.09) ** 2, 1)
    answer = torch.cat([answer * (1 - bright), answer * bright], 1)
    shown = (2 * functional.avg_pool2d(shown[:, None][_INNER], 16)).clamp(max=1)
    image = (bright - image[:, None][_INNER]).abs()
    return image, shown * answer + (1 - shown) / answer.shape[1]


def border_loss(logits: Tensor, maps: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, maps, reduction="none")
    border, centre, bare = losses.mean((0, 2, 3))
    return border + centre + 0.5 * bare


def export(network: nn.Module, path: Path) -> None:
    """Write probabilities as the output, and the weights in half precision."""
    last = nn.Sigmoid() if isinstance(network, BorderNetwork) else nn.Softmax(1)
    buffer = io.BytesIO()
    torch.onnx.export(
        nn.Sequential(network, last).cpu().eval(),
        (torch.rand(1, 1, 64, 64),),
        buffer,
        input_names=["image"],
        output_names=["maps"],
        dynamic_axes={"image": {2: "y", 3: "x"}, "maps": {2: "rows", 3: "columns"}},
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load_from_string(buffer.getvalue())
    for weights in model.graph.initializer:
        if len(weights.dims) == 4:
            name, half = weights.name, onnx.numpy_helper.to_array(weights).astype(np.float16)
            weights.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["borders", "scout"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--mosaics", type=int, default=480)
    parser.add_argument("--rate", type=float, default=4e-3)
    parser.add_argument("--resume", type=Path, help="the .pt file of an earlier run")
    options = parser.parse_args()

    with ProcessPoolExecutor() as pool:
        mosaics = list(pool.map(make_mosaic, range(options.mosaics)))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    discs, nearest = (
        torch.tensor(np.stack(part), device=device) for part in zip(*mosaics, strict=True)
    )
    torch.backends.cudnn.benchmark = True
    network, make_batch, loss_of = {
        "borders": (BorderNetwork(), border_batch, border_loss),
        "scout": (ScoutNetwork(), scout_batch, functional.cross_entropy),
    }[options.network]
    if options.resume:
        network.load_state_dict(torch.load(options.resume, map_location="cpu"))
    network.to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.98), weight_decay=0.03, fused=True
    )
    draw = Sampler(4 * options.batch, SIDE + 2 * MARGIN, device)

    start, steps, done = time.monotonic(), 0, 0.0
    while done < 1:
        images, targets = make_batch(draw, discs, nearest)
        rate = options.rate * min(1, (steps + 8) / 200) * min(1, (1 - done) / 0.7)
        optimiser.param_groups[0]["lr"] = rate
        for _ in range(
            2
        ):  # drawing costs as much as learning, so each image also serves transposed
            order = torch.randperm(len(images), device=device)
            images, targets = images[order].transpose(2, 3), targets[order].transpose(2, 3)
            for image, target in zip(images.chunk(4), targets.chunk(4), strict=True):
                loss = loss_of(network(image.contiguous()), target)
                optimiser.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
                steps += 1
        if not math.isfinite(loss.item()):
            raise ArithmeticError(f"The loss is not finite after {steps} steps.")
        done = (time.monotonic() - start) / options.seconds
        if steps % 800 == 8:
            print(
                f"{options.network}: {done:.0%}, {steps} steps, loss {loss.item():.4f}", flush=True
            )
    torch.save(network.state_dict(), options.out / f"{options.network}.pt")
    export(network, options.out / f"{options.network}.onnx")


if __name__ == "__main__":
    main()
