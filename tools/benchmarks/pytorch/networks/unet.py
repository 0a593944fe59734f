"""A denoiser with the layers and widths of Stable Diffusion 1.5's UNet."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

GROUPS = 32
HEADS = 8
TEXT_FEATURES = 768
LATENT_CHANNELS = 4


def norm_and_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(GROUPS, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class Attention(nn.Module):
    def __init__(self, width: int, source_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key, self.value = (nn.Linear(source_width, width, bias=False) for _ in range(2))
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        projections = (self.query(x), self.key(source), self.value(source))
        heads = (each.unflatten(2, (HEADS, -1)).transpose(1, 2) for each in projections)
        return self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class Transformer(nn.Module):
    """The pixels attend to each other and to the text, and go through a gated MLP."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(GROUPS, width, 1e-6), nn.Conv2d(width, width, 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.to_pixels, self.to_text = Attention(width, width), Attention(width, TEXT_FEATURES)
        self.up, self.down = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, image: Tensor, text: Tensor) -> Tensor:
        batch, width, rows, columns = image.shape
        x = self.enter(image).permute(0, 2, 3, 1).reshape(batch, rows * columns, width)
        normalised = self.norms[0](x)
        x = x + self.to_pixels(normalised, normalised)
        x = x + self.to_text(self.norms[1](x), text)
        up, gate = self.up(self.norms[2](x)).chunk(2, -1)
        x = x + self.down(up * functional.gelu(gate))
        return image + self.leave(x.reshape(batch, rows, columns, width).permute(0, 3, 1, 2))


class Block(nn.Module):
    """A residual block that is told the time, and perhaps a transformer."""

    def __init__(self, inputs: int, outputs: int, time_width: int, attends: bool) -> None:
        super().__init__()
        self.first, self.second = norm_and_conv(inputs, outputs), norm_and_conv(outputs, outputs)
        self.time = nn.Sequential(nn.SiLU(), nn.Linear(time_width, outputs))
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)
        self.transformer = Transformer(outputs) if attends else None

    def forward(self, x: Tensor, time: Tensor, text: Tensor) -> Tensor:
        x = self.skip(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])
        return x if self.transformer is None else self.transformer(x, text)


class UNet(nn.Module):
    def __init__(self, is_small: bool) -> None:
        super().__init__()
        widths = [64, 128] if is_small else [320, 640, 1280, 1280]
        width, time_width, last_level = widths[0], 4 * widths[0], len(widths) - 1
        self.waves = width // 2
        self.time = nn.Sequential(nn.Linear(width, time_width), nn.SiLU(), nn.Linear(time_width, time_width))
        self.first, self.last = nn.Conv2d(LATENT_CHANNELS, width, 3, padding=1), norm_and_conv(width, LATENT_CHANNELS)
        self.down, self.up, skipped = nn.ModuleList(), nn.ModuleList(), [width]
        for level, outputs in enumerate(widths):
            for _ in range(2):
                self.down.append(Block(width, outputs, time_width, level < last_level))
                skipped.append(width := outputs)
            if level < last_level:
                self.down.append(nn.Conv2d(width, width, 3, 2, 1))
                skipped.append(width)
        self.middle = nn.ModuleList(Block(width, width, time_width, attends) for attends in (True, False))
        for level, outputs in reversed(list(enumerate(widths))):
            for _ in range(3):
                self.up.append(Block(width + skipped.pop(), outputs, time_width, level < last_level))
                width = outputs
            if level > 0:
                self.up.append(nn.Sequential(nn.Upsample(scale_factor=2.0), nn.Conv2d(width, width, 3, padding=1)))

    def forward(self, sample: Tensor, timestep: Tensor, text: Tensor) -> Tensor:
        steps = torch.arange(self.waves, dtype=torch.float, device=timestep.device)
        angles = timestep[:, None].float() * torch.exp(-math.log(10000) * steps / self.waves)
        time = self.time(torch.cat([angles.cos(), angles.sin()], 1).to(sample.dtype))
        skipped = [x := self.first(sample)]
        for layer in self.down:
            skipped.append(x := layer(x, time, text) if isinstance(layer, Block) else layer(x))
        for layer in self.middle:
            x = layer(x, time, text)
        for layer in self.up:
            x = layer(torch.cat([x, skipped.pop()], 1), time, text) if isinstance(layer, Block) else layer(x)
        return self.last(x)
