"""Fit the perceptron of `chromist.video.fusion` to colour clips and photos. Needs PyTorch.

Each input gives short sequences with a random speed, direction, pan, moving sprites, grain and
flicker. Their true first frame is propagated with the present weights, and the weights are refitted
to all frames seen so far (dataset aggregation, Ross et al. 2011).
"""

import argparse
import json
from pathlib import Path

import av
import cv2
import numpy as np
import torch

from chromist.color.conversion import linear_to_lab, rgb_to_gray, srgb_samples_to_linear
from chromist.video import fusion
from chromist.video.config import VideoConfig
from chromist.video.correction import Keyframe
from chromist.video.features import VideoNetworks
from chromist.video.optical_flow import resize_image
from chromist.video.propagation import propagate_chroma

CONFIG = VideoConfig()
FRAME_COUNT = 4 * CONFIG.correction_interval_frames + 1
SHAPE = 192, 256
SAMPLES_PER_FRAME = 500
HIDDEN_WIDTH = 12
ERROR_FLOOR = 0.5  # squared ab; rounding to 8 bits hides smaller errors


def read_frames(path):
    if path.suffix in (".jpg", ".png"):
        return [cv2.imread(path, cv2.IMREAD_COLOR_RGB)]
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        size = {"height": 272, "width": 272 * codec.width // codec.height}
        return [frame.to_ndarray(format="rgb24", **size) for frame in container.decode(video=0)]


def make_sprite(frames, rng):
    """Return a function that draws a vividly coloured, textured ellipse on its way over a frame.

    Users choose colours that contrast more than those of most clips, so trails show more.
    """
    texture = cv2.resize(frames[rng.integers(len(frames))], (96, 96), interpolation=cv2.INTER_AREA)
    color = cv2.cvtColor(
        np.uint8([[[rng.integers(180), rng.integers(90, 220), 255]]]), cv2.COLOR_HSV2RGB
    )
    mask = cv2.ellipse(
        np.zeros((96, 96), np.uint8), (48, 48), rng.integers(20, 46, 2), 0, 0, 360, 255, -1
    )
    rgba = np.dstack(
        [np.uint8((60 + 0.75 * texture.mean(axis=2, keepdims=True)) * (color / 255)), mask]
    )
    centers, angles, scales = (
        rng.random((2, 2)) * SHAPE[::-1],
        rng.normal(0, 15, 2),
        rng.uniform(0.6, 1.5, 2),
    )

    def draw_sprite(rgb, progress):
        mix = np.array([1 - progress, progress])
        transform = cv2.getRotationMatrix2D((48, 48), mix @ angles, mix @ scales)
        transform[:, 2] += mix @ centers - 48
        layer = cv2.warpAffine(rgba, transform, SHAPE[::-1])
        alpha = layer[..., 3:] / 255
        rgb[:] = rgb * (1 - alpha) + layer[..., :3] * alpha + 0.5

    return draw_sprite


def sample_sequence(frames, rng):
    """Return the grays and the true ab of a random sequence."""
    indices = rng.integers(len(frames)) + rng.choice([-2, -1, 1, 2]) * np.arange(FRAME_COUNT)
    last_index = max(1, len(frames) - 1)
    indices = np.minimum(
        abs((indices + last_index) % (2 * last_index) - last_index), len(frames) - 1
    )
    size = np.array(frames[0].shape[1::-1])
    is_panning = len(frames) == 1 or rng.random() < 0.5
    scales = min(size / SHAPE[::-1]) * (rng.uniform(0.55, 0.9, 2) if is_panning else np.ones(2))
    corners = rng.random((2, 2)) if is_panning else np.full((2, 2), 0.5)
    grain = rng.choice([0, 0, rng.uniform(0, 4)])
    sprites = [make_sprite(frames, rng) for _ in range(rng.integers(3))]
    grays, truth = [], []
    for index, progress in zip(indices, np.linspace(0, 1, FRAME_COUNT), strict=True):
        scale = scales @ [1 - progress, progress]
        x, y = ([1 - progress, progress] @ corners) * (size - scale * np.array(SHAPE[::-1]))
        transform = np.array([[scale, 0, x], [0, scale, y]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rgb = cv2.warpAffine(frames[index], transform, SHAPE[::-1], flags=flags)
        for draw_sprite in sprites:
            draw_sprite(rgb, progress)
        gray = rgb_to_gray(rgb) * rng.normal(1, grain / 100) + rng.normal(0, grain, SHAPE)
        grays.append(np.uint8(gray.clip(0, 255).round()))
        truth.append(np.ascontiguousarray(linear_to_lab(srgb_samples_to_linear(rgb))[..., 1:]))
    return grays, truth


def collect_samples(grays, truth, layers, rng):
    """Return the inputs, estimates and true ab at random pixels of each corrected frame."""
    samples = []

    def record_fusion(estimates, cues):
        inputs = fusion.build_inputs(estimates, cues)
        target = truth[(len(samples) + 1) * CONFIG.correction_interval_frames]
        ys, xs = rng.integers(SHAPE, size=(SAMPLES_PER_FRAME, 2)).T
        inputs = np.stack([resize_image(plane, SHAPE)[ys, xs] for plane in inputs], axis=1)
        samples.append((inputs, np.stack([ab[ys, xs] for ab in estimates], 1), target[ys, xs]))
        return fusion.fuse_estimates(estimates, cues, layers)

    keyframe = Keyframe(grays[0], truth[0])
    extract_features = VideoNetworks("kernel", CONFIG).extract_cell_features
    list(propagate_chroma(keyframe, grays[1:], CONFIG, extract_features, fuse=record_fusion))
    return samples


def fit_layers(samples):
    """Maximize the mean PSNR of the fused ab. Return the matrices that `fusion` takes."""
    inputs, estimates, targets = (torch.tensor(np.array(x)) for x in zip(*samples, strict=True))
    mean, std = inputs.mean((0, 1)), inputs.std((0, 1))
    inputs = (inputs - mean) / std
    torch.manual_seed(0)
    hidden = torch.nn.Linear(inputs.shape[2], HIDDEN_WIDTH)
    output = torch.nn.Linear(HIDDEN_WIDTH, estimates.shape[2])
    optimizer = torch.optim.AdamW([*hidden.parameters(), *output.parameters()], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=1000)
    for _ in range(schedule.total_steps):
        batch = torch.randint(len(inputs), (24,))
        weights = output(hidden(inputs[batch]).relu()).mT.softmax(1).mT
        errors = (weights[..., None] * estimates[batch]).sum(2) - targets[batch]
        optimizer.zero_grad()
        (errors.square().mean((1, 2)) + ERROR_FLOOR).log().mean().backward()
        optimizer.step()
        schedule.step()
    layers = (
        torch.column_stack([hidden.weight / std, hidden.bias - hidden.weight @ (mean / std)]),
        torch.column_stack([output.weight, output.bias]),
    )
    return [layer.detach().numpy() for layer in layers]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", type=Path, help="Clips, and photos to pan across.")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--sequences", type=int, default=6, help="For each clip and round.")
    arguments = parser.parse_args()
    rng, samples, layers = np.random.default_rng(0), [], None
    for _ in range(arguments.rounds):
        for frames in map(read_frames, arguments.inputs):
            for _ in range(arguments.sequences if len(frames) > 1 else 2):
                samples += collect_samples(*sample_sequence(frames, rng), layers, rng)
        layers = fit_layers(samples)
    rows = [
        ",\n".join(json.dumps(row) for row in m.astype(float).round(3).tolist()) for m in layers
    ]
    text = "[[\n" + "\n], [\n".join(rows) + "\n]]\n"
    Path(fusion.__file__).with_name("fusion_weights.json").write_text(text)


if __name__ == "__main__":
    main()
