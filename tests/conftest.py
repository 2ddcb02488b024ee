import importlib.util
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=150,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

#: The environment of `make test-modal` has no torch, and few other optional packages.
IS_MINIMAL = importlib.util.find_spec("torch") is None
#: Only packages that querykit itself never imports, so that a skip cannot hide a stray import.
ABSENT = re.compile(r"No module named '(h5py|lightgbm|polars|skactiveml|xgboost|zarr)'")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")


def pytest_ignore_collect(collection_path):
    # The stand-in device cannot be taken back, so its tests run only when their folder is named.
    if collection_path.name in ("devices", "stand_in.py"):
        return True
    is_about_nets = collection_path.name == "nn" or collection_path.stem.endswith("nets")
    return (is_about_nets and IS_MINIMAL) or None


def skipped_if_a_package_is_absent(report):
    if IS_MINIMAL and report.failed and (found := ABSENT.search(report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {found[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skipped_if_a_package_is_absent((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skipped_if_a_package_is_absent((yield))


@pytest.fixture
def data_folder():
    """The folder of real data sets. Only CI treats its absence as a failure."""
    folder = os.environ.get("QUERYKIT_DATA")
    if folder is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("QUERYKIT_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def small_chunks(monkeypatch):
    """Cut even a small pool into several chunks."""
    monkeypatch.setattr("querykit._inputs.blocks._STEP", 1)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Keep the tests out of the user's cache."""
    monkeypatch.setenv("QUERYKIT_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
