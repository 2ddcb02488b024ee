import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

from querykit import plots


@pytest.fixture
def ax():
    return Figure().subplots()


def test_learning_curves_are_means_in_their_intervals(ax):
    scores = np.array([[0.5, 0.7], [0.6, 0.9], [0.4, 0.8]])
    rows = [("_mine", n, score) for run in scores for n, score in zip((10, 20), run, strict=True)]
    table = pd.DataFrame(rows, columns=["strategy", "n_labels", "score"])
    assert plots.learning_curves(table, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[10, 0.5], [20, 0.8]])
    band = ax.collections[0].get_paths()[0].vertices
    at_20 = band[band[:, 0] == 20, 1]
    expected = stats.ttest_1samp(scores[:, 1], 0).confidence_interval()
    np.testing.assert_allclose([at_20.min(), at_20.max()], expected)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_mine"]


def test_the_histogram_shows_shares_on_common_bins(ax):
    plots.score_histogram(np.linspace(0, 1, 1000), [0.99, 1.0], ax=ax)
    pool, chosen = (patch.get_data().values for patch in ax.patches)
    np.testing.assert_allclose(pool, 0.05)
    assert chosen.tolist() == [0] * 19 + [1]


def test_large_scores_that_differ_by_rounding_share_a_bin(ax):
    plots.score_histogram([1e8, np.nextafter(1e8, 2e8)], [1e8], ax=ax)
    assert ax.patches[0].get_data().values.max() == 1


def test_accuracy_is_grouped_by_score(ax):
    plots.accuracy_by_uncertainty([4, 1, 3, 2], [False, True, True, True], n_bins=2, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1.5, 1], [3.5, 0.5]]


def test_errors_are_grouped_by_score_without_their_sign(ax):
    plots.error_by_uncertainty([4, 1, 3, 2], [-8, 1, 4, -1], n_bins=2, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1.5, 1], [3.5, 6]]


def test_trajectories_follow_the_calmest_and_the_most_vibrating_row(ax):
    first = np.array([[0.6] * 4, [0.9, 0.2, 0.8, 0.3], [0.9] * 4]).T
    plots.trajectories(np.stack([first, 1 - first], axis=2), n_rows=1, ax=ax)
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_allclose(drawn["calmest"], 0.9)
    np.testing.assert_allclose(drawn["most vibrating"], [0.1, 0.8, 0.2, 0.7])


@pytest.mark.parametrize("shape", [(5, 6, 7), (5, 1, 6, 7), (5, 3, 6, 7), (5, 6, 7, 3)])
def test_the_grid_holds_each_image_once(shape, ax):
    images = np.ones(shape) * np.arange(5).reshape(-1, *[1] * (len(shape) - 1))
    plots.image_grid(images, list("abcde"), ax=ax)
    canvas = ax.images[0].get_array()[..., 0]
    assert [(canvas == grey).sum() for grey in (0, 0.25, 0.5, 0.75)] == [6 * 7] * 4
    assert [text.get_text() for text in ax.texts] == list("abcde")


def test_without_axes_a_plot_gets_a_figure():
    pyplot.switch_backend("agg")
    ax = plots.score_histogram([1, 1], [1])
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        (plots.learning_curves, [pd.DataFrame({"dataset": ["a", "b"]})], "one data set at a time"),
        (plots.score_histogram, [[], [1]], "no scores"),
        (plots.score_histogram, [[np.nan], [1]], "row 0"),
        (plots.accuracy_by_uncertainty, [[1, 2], [3, 7]], "True or False"),
        (plots.error_by_uncertainty, [[1, 2], [3, np.nan]], "finite number"),
        (plots.trajectories, [np.full((4, 2), 0.5)], "shape"),
        (plots.image_grid, [np.zeros((4, 64))], r"shape \(4, 64\)"),
        (plots.image_grid, [np.zeros((4, 8, 8)), [1]], "4 images and 1 labels"),
    ],
)
def test_bad_input_is_named(plot, arguments, message, ax):
    with pytest.raises(ValueError, match=message):
        plot(*arguments, ax=ax)
