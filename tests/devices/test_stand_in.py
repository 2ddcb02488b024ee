"""The stand-in refuses what a GPU refuses, or the other tests would show nothing."""

import numpy as np
import pytest
import torch


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: x + torch.ones(2), "same device"),
        (lambda x: torch.ones(2)[x.long()], "same device"),
        (lambda x: torch.nn.Linear(2, 2)(x), "same device"),
        (lambda x: x.numpy(), "to numpy"),
        (lambda x: np.asarray([x[0], x[1]]), "to numpy"),
        (lambda x: x.double(), "float64"),
        (lambda x: torch.from_numpy(np.ones(2)).to(x.device), "float64"),
    ],
)
def test_it_refuses(stand_in, misuse, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        misuse(torch.ones(2, device=stand_in.NAME))


def test_it_draws_from_a_stream_of_its_own(device, streams):
    cpu, own = streams()
    torch.nn.functional.dropout(torch.ones(9, device=device))
    assert streams()[0] == cpu
    assert streams()[1] != own


def test_it_counts_copies_to_the_device(stand_in):
    with stand_in.uploads() as shapes:
        (torch.ones(2, 3).to(stand_in.NAME).to(stand_in.NAME).clone() * 2).cpu()
        torch.tensor([1, 2], device=stand_in.NAME)
    assert shapes == [(2, 3), (2,)]
