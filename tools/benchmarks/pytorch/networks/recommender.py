"""A recommender with the layers of DLRM (Naumov et al., 2019): embeddings, their dot products and two MLPs."""

from itertools import pairwise

import torch
from torch import Tensor, nn

COUNTS = 13
TABLES = 26
FEATURES = 128


def rows(is_small: bool) -> int:
    return 100 if is_small else 50000


def mlp(*widths: int) -> nn.Module:
    return nn.Sequential(*(nn.Sequential(nn.Linear(*pair), nn.ReLU()) for pair in pairwise(widths)))


class Recommender(nn.Module):
    def __init__(self, is_small: bool) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows(is_small), FEATURES) for _ in range(TABLES))
        first, second = torch.tril_indices(TABLES + 1, TABLES + 1, -1)
        self.register_buffer("pairs", first * (TABLES + 1) + second)
        self.bottom = mlp(COUNTS, 512, 256, FEATURES)
        self.top = nn.Sequential(mlp(FEATURES + len(self.pairs), 1024, 1024, 512, 256), nn.Linear(256, 1))

    def forward(self, counts: Tensor, categories: Tensor) -> Tensor:
        dense = self.bottom(counts)
        vectors = torch.stack([dense, *(table(categories[:, n]) for n, table in enumerate(self.tables))], 1)
        products = (vectors @ vectors.transpose(1, 2)).flatten(1).index_select(1, self.pairs)
        return self.top(torch.cat([dense, products], 1)).sigmoid()
