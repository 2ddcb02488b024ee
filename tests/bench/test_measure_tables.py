"""A study gives a measure its settings by writing it as a table."""

from functools import partial

import pytest
from sklearn.neural_network import MLPClassifier
from studies import small

import querykit as qk
from querykit import measures

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
ONE_ROUND = {"seeds": 1, "rounds": 1}


def test_a_strategy_picks_as_with_the_function_and_those_settings():
    arms = {
        "table": {"name": "TopRank", "measure": {"name": "vibration", "mu": 50}},
        "function": qk.TopRank(measure=partial(measures.vibration, mu=50)),
        "default": {"name": "TopRank", "measure": "vibration"},
    }
    picks = small(arms, MLPClassifier(8, max_iter=8), baseline="default", **ONE_ROUND).picks
    picks = picks.groupby("strategy")["index"].agg(list)
    assert picks["table"] == picks["function"] != picks["default"]


def test_self_training_scores_with_those_settings():
    def cycles(measure):
        return {"name": "RandomQuery", "model": {"self_training": {"measure": measure}}}

    arms = {str(mu): cycles({"name": "vibration", "mu": mu}) for mu in (0.1, -50)}
    arms["default"] = cycles("vibration")
    model = {"name": "sklearn.neural_network:MLPClassifier", "max_iter": 6}
    results = small(arms, model, baseline="default", seeds=1, rounds=0, scoring="neg_log_loss")
    scores = results.table.set_index("strategy")["score"]
    assert scores["0.1"] == scores["default"] != scores["-50"]


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ({"name": "vibrations", "mu": 2}, "Unknown measure with settings.*'vibration'"),
        ({"name": "margin", "mu": 2}, "Unknown measure with settings 'margin'"),
        ({"name": "vibration", "alpha": 1}, "Unknown key 'alpha' in the measure 'vibration'"),
        ({"name": "vibration", "mu": "2"}, "mu must be a finite number"),
        ({"mu": 2}, "A measure is a name, or a table with name"),
    ],
)
def test_a_bad_table_is_refused_before_any_run(measure, message):
    with pytest.raises(ValueError, match=message):
        small([{"name": "TopRank", "measure": measure}])
