import pytest


@pytest.fixture
def torch():
    """Imported late, so that collecting the tests needs no PyTorch."""
    import torch

    torch.manual_seed(0)
    return torch
