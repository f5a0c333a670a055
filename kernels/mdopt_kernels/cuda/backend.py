from typing import Any

from mdopt_kernels.cuda.card import Card


def CudaBackend(card: int | None = None) -> Any:
    Card(card)
    raise NotImplementedError
