"""Each public function refuses a bad value of an option that many share, in one line."""

import inspect

import pytest

import multiway as mw

BAD = {
    "seed": (-1, 1.5),
    "level": (2, "high"),
    "alpha": (2, "low"),
    "samples": (-1, 2.5),
    "starts": (0,),
    "most": (-1, "few"),
    "max_clique": (0, "few"),
    "statistic": ([1],),
    "time_limit": ("long",),
    "covariates": (3,),
    "coding": ("effect",),
    **dict.fromkeys(("prior", "prior_sd", "heterogeneity_sd"), (-1, "flat")),
    **dict.fromkeys(("given", "by", "fixed", "over", "response"), (3, "Nothing")),
}
TABLE = mw.datasets.berkeley()
PAIR = TABLE, "Admit", "Gender"
FIT = mw.fit(TABLE, "two-way")
CALLS = {
    "bayes_factor": (PAIR, {}),
    "bounds": ((TABLE, "[Admit,Dept][Gender,Dept]"), {}),
    "choose_classes": ((TABLE,), {"most": 1}),
    "classical_tests": (PAIR, {}),
    "collapsibility": (PAIR, {"over": "Dept"}),
    "context_independence": (PAIR, {"where": {"Dept": "A"}}),
    "edge_stability": ((TABLE,), {"samples": 2}),
    "exact_test": ((FIT,), {"samples": 19}),
    "fit": ((TABLE, "mutual"), {}),
    "fit_marginal": ((TABLE, mw.constraints.independence("Admit", "Gender")), {}),
    "half_normal_plot": ((FIT,), {"samples": 39}),
    "independence": (PAIR, {}),
    "latent_class": ((TABLE, 1), {}),
    "marginal_likelihood": ((TABLE, "mutual"), {}),
    "model_probabilities": ((TABLE,), {}),
    "odds_ratio": (PAIR, {}),
    "population_draws": ((mw.datasets.three_lists(),), {"samples": 100, "chains": 2}),
    "posterior": ((TABLE,), {}),
    "posterior_draws": ((FIT,), {"samples": 100, "chains": 2}),
    "recapture": ((mw.datasets.three_lists(), "independence"), {}),
    "search": ((TABLE,), {}),
    "simpson_reversals": ((TABLE,), {}),
    "suggest": ((TABLE, "mutual"), {}),
    "synthetic_records": ((FIT,), {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_bad_options_are_refused(name):
    function, (arguments, options) = getattr(mw, name), CALLS[name]
    function(*arguments, **options)
    for option in BAD.keys() & inspect.signature(function).parameters.keys():
        for value in BAD[option]:
            with pytest.raises(mw.InputError, match=r"^[^\n]+$"):
                function(*arguments, **options | {option: value})
                pytest.fail(f"{option}={value!r} was accepted")
    with pytest.raises(mw.InputError):
        function(TABLE.to_frame(), *arguments[1:], **options)


def test_only_a_table_is_written(tmp_path):
    with pytest.raises(mw.InputError, match="expected a Table"):
        mw.write_csv(TABLE.to_frame(), tmp_path / "table.csv")


def test_figures_and_files_refuse_the_wrong_kind_of_thing():
    plot = mw.mosaic(TABLE, shading="none", title=2024)
    assert "2024" in plot.svg()
    for call in (
        lambda: mw.mosaic(TABLE, across=3),
        lambda: plot.save(3),
        lambda: plot.render("png", dpi="high"),
        lambda: mw.write_report(FIT, "report.html"),
        lambda: mw.read(mw.datasets.path("tea"), separator=9),
        lambda: TABLE.select("A"),
    ):
        with pytest.raises(mw.InputError):
            call()


def test_an_executor_must_map():
    with pytest.raises(mw.InputError, match="executor"):
        mw.edge_stability(TABLE, samples=2, executor=4)


def test_an_option_by_variable_must_be_a_mapping():
    with pytest.raises(mw.InputError, match="scores= is a mapping"):
        mw.fit(mw.datasets.mental(), "uniform", scores=[1, 2, 3, 9])
    with pytest.raises(mw.InputError, match="reference= is a mapping"):
        mw.logit(mw.datasets.berkeley(), "Admit ~ Dept", reference="F")


ARTICLES = mw.datasets.phd_articles(), "Articles ~ Gender"
WHEEZE, AGES = (mw.datasets.wheeze(), "Wheeze ~ Smoke"), {"repeated": {"Age": ["Age7", "Age8"]}}
REGRESSIONS = {
    "logit": ((mw.datasets.housing(), "Sat ~ Infl"), {"kind": "cumulative"}),
    "conditional_logit": ((mw.datasets.infertility(), "Case ~ Induced"), {"within": "Set"}),
    "gee": (WHEEZE, AGES),
    "quasi_likelihood": (ARTICLES, {}),
    "random_intercept": (WHEEZE, AGES),
    "zero_inflated": (ARTICLES, {}),
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_every_option_of_a_regression_is_checked(name):
    function, (arguments, options) = getattr(mw, name), REGRESSIONS[name]
    function(*arguments, **options)
    for option in list(inspect.signature(function).parameters)[2:]:
        for value in (3, "Nothing", [7], {"Nothing": 1}):
            with pytest.raises(mw.InputError, match=r"^[^\n]+$"):
                function(*arguments, **options | {option: value})
                pytest.fail(f"{option}={value!r} was accepted")
