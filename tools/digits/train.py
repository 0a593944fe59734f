"""Trains the demo's model on drawn digits, and writes model.onnx beside this file. Needs torch and onnx."""

from pathlib import Path

import torch
from drawing import SIZE, STROKES, draw_digits
from torch import nn

PICTURES = 24_000
BATCH = 64


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(convolution(channels, channels), nn.ReLU(), convolution(channels, channels))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(features + self.branch(features))


def make_network() -> nn.Module:
    return nn.Sequential(
        convolution(1, 16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        convolution(16, 32, stride=2),
        nn.ReLU(),
        Residual(32),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, len(STROKES)),
    )


def train(network: nn.Module) -> None:
    pictures, digits = map(torch.from_numpy, draw_digits(PICTURES, seed=0))
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.02, total_steps=PICTURES // BATCH)
    for batch, labels in zip(pictures.split(BATCH), digits.split(BATCH), strict=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(batch), labels).backward()
        optimizer.step()
        schedule.step()


def main() -> None:
    torch.manual_seed(0)
    network = make_network()
    train(network)
    torch.onnx.export(
        nn.Sequential(*network, nn.Softmax(dim=1)).eval(),
        (torch.zeros(2, 1, SIZE, SIZE),),
        Path(__file__).with_name("model.onnx"),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
