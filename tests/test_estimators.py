"""The scikit-learn faces of the methods. Compilation dominates, so each estimator is trained on few shapes."""

import pickle
from functools import cache

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from jfault.errors import InputError
from jfault.estimators import BNCNNClassifier, FDATClassifier, FTNNClassifier, FuzzyClassifier, MatchingClassifier

# Each fault raises some blocks of variables. Class 0 is normal, and faults 7 and 8 have no examples.
RAISED = (np.array([0, 1, 2, 4, 8, 3, 12, 5, 10])[:, None] >> np.arange(4)) & 1
DESCRIPTIONS = {fault: dict(zip("abcd", RAISED[fault].tolist(), strict=True)) for fault in range(1, 9)}
ESTIMATORS = {
    "ftnn": FTNNClassifier(steps=60, learning_rate=0.01, normal=0),
    "bncnn": BNCNNClassifier(pretrain_steps=60, tune_steps=20, normal=0, settings={"relabel_steps": 0}),
    "fuzzy": FuzzyClassifier(normal=0),
    "fdat": FDATClassifier(DESCRIPTIONS, normal=0),
}


def examples(classes, each, seed):
    y = np.repeat(classes, each)
    return 6.0 * np.repeat(RAISED[y], 4, axis=1) + np.random.default_rng(seed).normal(size=(len(y), 16)), y


X, Y = examples(range(7), 32, seed=0)
DOMAIN = np.tile([1, 1, 1, -1], 56)
TEST = examples(range(7), 10, seed=1)


@cache
def fitted(name):
    return clone(ESTIMATORS[name]).fit(X, Y, sample_domain=DOMAIN)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_it_learns_and_survives_pickling(name):
    estimator = fitted(name)
    assert estimator.score(*TEST) >= 0.9
    probabilities = estimator.predict_proba(TEST[0])
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(estimator.predict_proba(TEST[0][7:8]), probabilities[7:8], atol=1e-6)
    saved = pickle.dumps(estimator)
    assert X[5].astype(np.float32).tobytes() not in saved
    np.testing.assert_array_equal(pickle.loads(saved).predict_proba(TEST[0]), probabilities)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(
    "check",
    [
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
        "check_estimators_empty_data_messages",
        "check_requires_y_none",
        "check_supervised_y_no_nan",
        "check_classifiers_regression_target",
        "check_complex_data",
        "check_fit1d",
    ],
)
def test_the_checks_of_scikit_learn_that_need_no_training(name, check):
    getattr(estimator_checks, check)(type(ESTIMATORS[name]).__name__, ESTIMATORS[name])


@pytest.mark.parametrize(
    "check",
    ["check_classifiers_classes", "check_fit2d_1sample", "check_supervised_y_2d", "check_methods_subset_invariance"],
)
def test_checks_of_scikit_learn_on_the_shared_fit(check):
    getattr(estimator_checks, check)("FuzzyClassifier", FuzzyClassifier())


def test_ftnn_never_reads_a_label_of_the_target():
    masked = np.where(DOMAIN < 0, -1, Y)
    blind = clone(ESTIMATORS["ftnn"]).fit(X, masked)
    np.testing.assert_array_equal(blind.predict_proba(TEST[0]), fitted("ftnn").predict_proba(TEST[0]))
    assert blind.score(X, masked) == blind.score(X[DOMAIN > 0], Y[DOMAIN > 0])
    assert 0.5 < blind.transfer_score(X, masked) == blind.transfer_score(X, Y, DOMAIN) <= 1


def test_fdat_names_a_fault_that_it_has_not_seen():
    assert fitted("fdat").classes_.tolist() == list(range(9))
    assert fitted("fdat").score(*examples([7, 8], 20, seed=2)) >= 0.9
    linear = clone(ESTIMATORS["fdat"]).set_params(among="unseen", components=4, classifier=LogisticRegression())
    assert linear.fit(X, Y).score(*examples([7, 8], 20, seed=2)) >= 0.9


def test_novelty_marks_what_no_class_covers():
    assert np.median(fitted("fuzzy").novelty(TEST[0])) < 1 < fitted("fuzzy").novelty(-X[-10:]).min()


def test_a_grid_search_over_a_pipeline_with_text_labels():
    names = np.array(["normal", "leak", "clog", "wear", "drift", "stuck", "hot"])
    pipeline = make_pipeline(StandardScaler(), FuzzyClassifier())
    grid = {"fuzzyclassifier__settings": [{"sharpness": 4.0}, {"sharpness": 16.0}]}
    search = GridSearchCV(pipeline, grid, cv=StratifiedKFold(2), refit=True, error_score="raise")
    search.fit(X, names[Y], fuzzyclassifier__sample_domain=DOMAIN)
    assert search.classes_.tolist() == sorted(names)
    assert search.score(TEST[0], names[TEST[1]]) == 1


@pytest.mark.parametrize(
    ("estimator", "y", "cause"),
    [
        (FuzzyClassifier(), -np.ones_like(Y), "no row has a label"),
        (FuzzyClassifier(recipe="best"), Y, "no recipe"),
        (FuzzyClassifier(settings={"depth": 3}), Y, "no setting"),
        (FDATClassifier(), Y, "descriptions"),
    ],
)
def test_a_wrong_use_is_named(estimator, y, cause):
    with pytest.raises(InputError, match=cause):
        estimator.fit(X, y)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_transform_gives_the_models_features(name):
    features = fitted(name).transform(TEST[0])
    assert features.ndim == 2
    assert LogisticRegression(max_iter=1000).fit(features, TEST[1]).score(features, TEST[1]) >= 0.9


def test_skadas_pipelines_cross_validation_and_scorers():
    with config_context(enable_metadata_routing=True):  # Importing SKADA sets that, and it must not outlast the test.
        skada = pytest.importorskip("skada")
        from skada.metrics import DeepEmbeddedValidation, PredictionEntropyScorer, SupervisedScorer
        from skada.model_selection import SourceTargetShuffleSplit

        masked, folds = np.where(DOMAIN < 0, -1, Y), SourceTargetShuffleSplit(1, random_state=0)

        def score(estimator, scorer, **more):
            options = {
                "cv": folds,
                "scoring": scorer,
                "params": {"sample_domain": DOMAIN} | more,
                "error_score": "raise",
            }
            return cross_validate(estimator, X, masked.copy(), **options)["test_score"][0]

        pipeline = skada.make_da_pipeline(StandardScaler(), FuzzyClassifier(normal=0))
        assert score(pipeline, SupervisedScorer(), target_labels=Y) >= 0.9
        assert score(FuzzyClassifier(normal=0), SupervisedScorer(), target_labels=Y) >= 0.9
        assert np.isfinite(
            [score(pipeline, scorer()) for scorer in (PredictionEntropyScorer, DeepEmbeddedValidation)]
        ).all()


def test_matching_takes_groups_and_several_sources():
    domain = np.where(DOMAIN < 0, -1, np.arange(len(Y)) % 2 + 1)
    shifted = X + 6.0 * (domain < 0)[:, None] * np.tile([1, -1], 8)
    model = MatchingClassifier(normal=0).fit(shifted, Y, sample_domain=domain, groups=Y)
    assert model.score(shifted[domain < 0], Y[domain < 0]) == 1
    assert np.median(model.novelty(shifted[domain < 0])) < 1
