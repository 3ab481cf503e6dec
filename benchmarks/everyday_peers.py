"""The nearest call in SciPy, statsmodels, pandas or R to a public function, on the same input.

Each prints its result too. The tests in `PEERS` give chi-squared's p-value whatever the counts,
or an exact one; those in `SIMULATING` draw as many tables as they are told.
"""

import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.api import cov_struct, families
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from statsmodels.stats import contingency_tables as tables
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import confint_proportions_2indep

from benchmarks.harness import timed, timed_in_r


def _python(peer, kind, call):
    def seconds(data):
        given = getattr(data, kind)
        given = given if isinstance(given, pd.DataFrame) else given.counts.astype(int)
        with warnings.catch_warnings(action="ignore"):
            return timed(lambda: str(call(given)), budget=0.05, warm_up=not data.large)[0]

    return peer, seconds


def _r(peer, kind, call):
    def seconds(data):
        counts = getattr(data, kind).counts
        return timed_in_r(f"capture.output(print({call}))", timeout=20, x=counts)[0]

    return f"R {peer}", seconds


def _monte_carlo(samples):
    call = f"chisq.test(x, simulate.p.value = TRUE, B = {samples})"
    return _r("chisq.test", "two_way", call)


def _permuted_correlation(samples):
    def test(x):
        return stats.pearsonr(*_records(x).T, method=stats.PermutationMethod(samples, rng=0))

    return _python("SciPy", "two_way", test)


def _records(x):
    return np.argwhere(x).repeat(x[x > 0], axis=0)


def _score_interval(compare):
    def interval(x):
        first, second = ((row[0], row.sum()) for row in x)
        return confint_proportions_2indep(*first, *second, method="score", compare=compare)

    return interval


def _predictors(frame):
    return pd.get_dummies(frame[["B", "C"]].astype("category"), drop_first=True, dtype=float)


def _conditional(frame):
    return ConditionalLogit(frame["A"], _predictors(frame), groups=frame["Set"]).fit().summary()


def _gee(frame):
    options = {"family": families.Binomial(), "cov_struct": cov_struct.Exchangeable()}
    return smf.gee("A ~ B + C", "Set", frame.assign(**_as_text(frame)), **options).fit().summary()


def _quasi(frame):
    model = smf.glm("Visits ~ B + C", frame.assign(**_as_text(frame)), family=families.Poisson())
    return model.fit(scale="X2").summary()


def _as_text(frame):
    return {name: frame[name].astype(str) for name in "BC"}


def _zero_inflated(frame):
    model = ZeroInflatedPoisson(frame["Visits"], _predictors(frame).assign(constant=1.0))
    return model.fit(disp=False, maxiter=200).summary()


def _read(data):
    path = data.file("records")
    return timed(lambda: str(pd.read_csv(path).value_counts()), budget=0.05)[0]


def _homogeneity(method):
    return lambda x: tables.SquareTable(x, shift_zeros=False).homogeneity(method)


_STATSMODELS = {
    "bhapkar": ("square", _homogeneity("bhapkar")),
    "bowker": ("square", lambda x: tables.SquareTable(x).symmetry()),
    "breslow_day": ("strata", lambda x: tables.StratifiedTable(x).test_equal_odds(adjust=True)),
    "cochran_armitage": ("trend", lambda x: tables.Table(x).test_ordinal_association()),
    "cochran_q": ("items", lambda x: tables.cochrans_q(_records(x))),
    "conditional_logit": ("clustered", _conditional),
    "gee": ("clustered", _gee),
    "kappa": ("square", cohens_kappa),
    "linear_by_linear": ("two_way", lambda x: tables.Table(x).test_ordinal_association()),
    "mcnemar": ("fourfold", tables.mcnemar),
    "quasi_likelihood": ("clustered", _quasi),
    "risk_difference": ("fourfold", _score_interval("diff")),
    "risk_ratio": ("fourfold", _score_interval("ratio")),
    "stuart_maxwell": ("square", _homogeneity("stuart_maxwell")),
    "zero_inflated": ("clustered", _zero_inflated),
}
_SCIPY = {
    "barnard": ("fourfold", lambda x: stats.barnard_exact(x.T)),
    "boschloo": ("fourfold", lambda x: stats.boschloo_exact(x.T)),
    "goodness_of_fit": ("trend", lambda x: stats.chisquare(x.sum(axis=0))),
    "independence": ("two_way", stats.chi2_contingency),
    "odds_ratio": ("fourfold", lambda x: stats.contingency.odds_ratio(x).confidence_interval()),
}

PEERS = {
    **{name: _python("statsmodels", *how) for name, how in _STATSMODELS.items()},
    **{name: _python("SciPy", *how) for name, how in _SCIPY.items()},
    "cmh": _r("mantelhaen.test", "strata", "mantelhaen.test(x)"),
    "correspondence": _r("corresp", "two_way", "MASS::corresp(x, nf = 2)"),
    # R cannot enumerate the large table, and then simulates if it is told to.
    "fisher_exact": _r(
        "fisher.test", "two_way", "fisher.test(x, simulate.p.value = length(x) > 100)"
    ),
    "read": ("pandas", _read),
    "tabulate": _python("pandas", "records", pd.DataFrame.value_counts),
    "woolf": _r("woolf_test", "strata", "vcd::woolf_test(x)"),
}

SIMULATING = {
    "independence": _monte_carlo,
    "linear_by_linear": _permuted_correlation,
}
