"""The peers of the default model. Each fits to columns and an outcome, and rates new rows."""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold


def _text(X):
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def _filled(X):
    return X.astype(dict.fromkeys(_text(X), str)).fillna(dict.fromkeys(_text(X), "NA"))


def catboost(X, y, new):
    """The mean of five models, each stopped early on its own fifth of the rows."""
    from catboost import CatBoostClassifier

    X, risks = _filled(X), []
    for train, stop in StratifiedKFold(5, shuffle=True, random_state=1).split(X, y):
        model = CatBoostClassifier(
            iterations=1500,
            learning_rate=0.05,
            early_stopping_rounds=50,
            border_count=128,
            one_hot_max_size=12,
            cat_features=_text(X),
            thread_count=1,
            verbose=0,
            allow_writing_files=False,
        )
        model.fit(X.iloc[train], y[train], eval_set=(X.iloc[stop], y[stop]))
        risks.append(model.predict_proba(_filled(new))[:, 1])
    return np.mean(risks, axis=0)


def ebm(X, y, new):
    """InterpretML's explainable boosting machine, with its defaults."""
    from interpret.glassbox import ExplainableBoostingClassifier

    objects = dict.fromkeys(_text(X), object)
    return (
        ExplainableBoostingClassifier(n_jobs=1)
        .fit(X.astype(objects), y)
        .predict_proba(new.astype(objects))[:, 1]
    )


def logistic(X, y, new):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = dict.fromkeys((name for name in X if name not in _text(X)), float)
    model = make_pipeline(
        make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), _text(X)),
            (
                make_pipeline(
                    SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
                ),
                list(numbers),
            ),
        ),
        LogisticRegressionCV(Cs=np.logspace(-3.5, 2, 10), scoring="neg_log_loss", max_iter=300),
    )
    return model.fit(_filled(X).astype(numbers), y).predict_proba(_filled(new).astype(numbers))[
        :, 1
    ]
