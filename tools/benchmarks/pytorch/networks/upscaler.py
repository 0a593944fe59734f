"""Fourfold super-resolution with the layers of EDSR's baseline (Lim et al., 2017), which ends in pixel shuffles."""

from torch import Tensor, nn


def conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Upscaler(nn.Module):
    def __init__(self, is_small: bool) -> None:
        super().__init__()
        depth, width = (2, 16) if is_small else (16, 64)
        self.first, self.last = conv(3, width), conv(width, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(width, width), nn.ReLU(), conv(width, width)) for _ in range(depth)
        )
        doublings = [nn.Sequential(conv(width, 4 * width), nn.PixelShuffle(2)) for _ in range(2)]
        self.enlarge = nn.Sequential(*doublings, conv(width, 3))

    def forward(self, image: Tensor) -> Tensor:
        x = features = self.first(image)
        for block in self.blocks:
            x = x + block(x)
        return self.enlarge(features + self.last(x))
