"""The two-way LSTM of a text or speech recogniser."""

from torch import Tensor, nn


class Recurrent(nn.Module):
    def __init__(self, is_small: bool) -> None:
        super().__init__()
        width = 32 if is_small else 256
        self.lstm, self.head = nn.LSTM(512, width, 2, bidirectional=True), nn.Linear(2 * width, 96)

    def forward(self, frames: Tensor) -> Tensor:
        return self.head(self.lstm(frames)[0])
