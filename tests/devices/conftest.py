"""Tests on a GPU if there is one, and else on the stand-in. Run them as `pytest tests/devices`."""

from pathlib import Path

import pytest
import torch

GPU = next((name for name in ("cuda", "mps") if getattr(torch, name).is_available()), None)


def pytest_collection_modifyitems(items):
    if GPU is None and any(item.path.parent != Path(__file__).parent for item in items):
        raise pytest.UsageError("Run tests/devices alone: its stand-in device stays registered.")


def pytest_terminal_summary(terminalreporter):
    where = GPU or "a stand-in, since there is no GPU. This shows correctness only"
    terminalreporter.write_line(f"The device tests ran on {where}.")


@pytest.fixture(scope="session", autouse=True)
def device():
    if GPU is not None:
        torch.backends.cudnn.deterministic = True
        return GPU
    # Before any test: torch lists its devices at the first backward pass.
    import stand_in

    return stand_in.NAME


@pytest.fixture
def stand_in():
    """For what only the stand-in can tell, such as the number of copies to the device."""
    if GPU is not None:
        pytest.skip("needs the stand-in device")
    import stand_in

    return stand_in


@pytest.fixture
def streams(device):
    """A function that returns the state of the CPU's random stream and of the device's."""
    return lambda: [each.get_rng_state().tolist() for each in (torch, getattr(torch, device))]


@pytest.fixture(params=["tensor", "list"])
def on_device(request, device):
    """A function that puts an array on the device, as one tensor or as a list of its rows.

    Floats require grad, as a module's outputs do.
    """

    def convert(array):
        tensor = torch.tensor(array)
        if tensor.is_floating_point():
            tensor = tensor.float().requires_grad_()
        return tensor.to(device) if request.param == "tensor" else list(tensor.to(device))

    return convert
