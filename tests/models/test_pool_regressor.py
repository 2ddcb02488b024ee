"""PoolRegressor as a scikit-learn estimator."""

from sklearn.utils.estimator_checks import check_estimator

from querykit import PoolRegressor


def test_check_estimator_with_no_expected_failure():
    results = check_estimator(PoolRegressor(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
