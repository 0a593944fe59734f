"""A one-stage detector with the layers and widths of YOLOv8s."""

import torch
from torch import Tensor, nn
from torch.nn import functional

CLASSES = 80
#: Each side of a box is a distribution over this many distances.
BINS = 16


def unit(inputs: int, outputs: int, window: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


def head(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(unit(inputs, width, 3), unit(width, width, 3), nn.Conv2d(width, outputs, 1))


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


class SplitBlock(nn.Module):
    """Half of the channels go through a chain of bottlenecks, and every stage is joined."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, is_residual: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last, self.is_residual = unit(inputs, outputs), unit((2 + depth) * half, outputs), is_residual
        self.chain = nn.ModuleList(nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for link in self.chain:
            parts.append(parts[-1] + link(parts[-1]) if self.is_residual else link(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    def __init__(self, is_small: bool) -> None:
        super().__init__()
        width = 8 if is_small else 32
        self.stem = unit(3, width, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(unit(n * width, 2 * n * width, 3, 2), SplitBlock(2 * n * width, 2 * n * width, depth, True))
            for n, depth in ((1, 1), (2, 2), (4, 2), (8, 1))
        )
        self.narrow, self.widen = unit(16 * width, 8 * width), unit(32 * width, 16 * width)
        self.neck = nn.ModuleList(SplitBlock(n * width, m * width) for n, m in ((24, 8), (12, 4), (12, 8), (24, 16)))
        self.down = nn.ModuleList(unit(n * width, n * width, 3, 2) for n in (4, 8))
        self.boxes = nn.ModuleList(head(n * width, 2 * width, 4 * BINS) for n in (4, 8, 16))
        self.classes = nn.ModuleList(head(n * width, 4 * width, CLASSES) for n in (4, 8, 16))
        self.register_buffer("distances", torch.arange(float(BINS)).view(1, 1, BINS, 1))

    def pyramid(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pooled = [self.narrow(levels[4])]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        coarse = self.widen(torch.cat(pooled, 1))
        middle = self.neck[0](torch.cat([doubled(coarse), levels[3]], 1))
        fine = self.neck[1](torch.cat([doubled(middle), levels[2]], 1))
        middle = self.neck[2](torch.cat([self.down[0](fine), middle], 1))
        return fine, middle, self.neck[3](torch.cat([self.down[1](middle), coarse], 1))

    def forward(self, image: Tensor) -> Tensor:
        levels = zip(self.pyramid(image), self.boxes, self.classes, strict=True)
        heads = [torch.cat([box(level), label(level)], 1).flatten(2) for level, box, label in levels]
        boxes, classes = torch.cat(heads, 2).split([4 * BINS, CLASSES], 1)
        return torch.cat([(boxes.unflatten(1, (4, BINS)).softmax(2) * self.distances).sum(2), classes.sigmoid()], 1)
