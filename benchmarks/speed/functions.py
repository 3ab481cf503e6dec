"""Every public function, with the printing of its result and any fit that it starts from"""

import inspect
import io
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import multiway as mw
from benchmarks.everyday_inputs import Inputs
from benchmarks.everyday_peers import PEERS, SIMULATING
from benchmarks.harness import timed
from multiway.inference.p_values.monte_carlo import DEFAULT_SAMPLES

COLUMNS = ("Function", "Small, s", "Large, s", "Peer", "Peer small, s", "Peer large, s")

_SAMPLES = 19  # in place of about 100, for the bootstraps of a whole search
_SHORTENED = dict.fromkeys(("edge_stability", "stability_plot"), f", {_SAMPLES} samples")

_NO_PEER = "", lambda _: None
_CHI_SQUARED = {
    *("bhapkar", "bowker", "breslow_day", "cmh", "cochran_armitage", "cochran_q"),
    *("independence", "linear_by_linear", "mcnemar", "stuart_maxwell", "woolf"),
}

# The functions that need only one of the inputs.
PLAIN = {
    "fourfold": "barnard boschloo mcnemar odds_ratio risk_difference risk_ratio tetrachoric",
    "trend": "cochran_armitage",
    "two_way": "association_plot bayes_factor classical_tests correspondence fisher_exact "
    "independence linear_by_linear measures odds_ratios partition_chi_squared polychoric "
    "posterior rank_models sieve",
    "square": "agreement_chart bhapkar bowker kappa stuart_maxwell",
    "layers": "double_decker partial_mosaics sequential_mosaics",
    "many_way": "analyze k_way_tests model_probabilities mosaic_matrix partial_associations "
    "partition search simpson_reversals smooth",
    "items": "cochran_q rasch",
    "lists": "tabulate_lists",
    "histories": "population_draws recapture",
    "ties": "p1",
    "records": "tabulate",
}


def _two_way(data):
    return mw.fit(data.many_way, "two-way")


def _chain(data):
    return mw.fit(data.many_way, ". + A:B + B:C + C:D")


def _split(data):
    return mw.context_independence(data.layers, "A", "B", where={"C": [0, 1]})


def _bounds(data):
    return mw.bounds(data.layers, "[AB][BC]" if data.large else "two-way")


def _logit(data):
    return mw.logit(mw.tabulate(data.records), "A ~ .")


def _clustered(function, formula, **options):
    return lambda data: function(
        mw.tabulate(data.clustered, list(data.clustered)), formula, **options
    )


def _explore(data):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        mw.explore(data.many_way, browser=False, wait=False).close()


def _targets(table):
    return {name: [100 / len(labels)] * len(labels) for name, labels in table.levels.items()}


def _pairs(table):
    return list(zip(table.variables[::2], table.variables[1::2], strict=True))


OTHERS = {
    "bounds": _bounds,
    "bounds_plot": lambda d: mw.bounds_plot(_bounds(d)),
    "choose_classes": lambda d: mw.choose_classes(d.items),
    "collapsibility": lambda d: mw.collapsibility(d.many_way, "A", "B", over="C"),
    "columns": lambda d: mw.columns(d.file("records")),
    "compare": lambda d: mw.compare(_chain(d), _two_way(d)),
    "conditional_logit": _clustered(mw.conditional_logit, "A ~ B + C", within="Set"),
    "context_independence": _split,
    "correspondence_plot": lambda d: mw.correspondence_plot(mw.correspondence(d.two_way)),
    "edge_evidence": lambda d: mw.edge_evidence(mw.search(d.wide)),
    "edge_stability": lambda d: mw.edge_stability(d.wide, samples=_SAMPLES),
    "effect_plot": lambda d: mw.effect_plot(_logit(d), "B", "C"),
    "exact_test": lambda d: mw.exact_test(mw.fit(d.layers, "two-way")),
    "explore": _explore,
    "fit": _two_way,
    "fit_df_plot": lambda d: mw.fit_df_plot(mw.search(d.many_way)),
    "fit_marginal": lambda d: mw.fit_marginal(d.square, mw.constraints.homogeneity("A", "B")),
    "fit_split": lambda d: mw.fit_split(d.layers, {"0": "saturated"}, by="C", otherwise="mutual"),
    "fourfold": lambda d: mw.fourfold(d.fourfold),
    "gee": _clustered(mw.gee, "A ~ B + C", cluster="Set"),
    "goodness_of_fit": lambda d: mw.goodness_of_fit(d.trend.margin("B")),
    "graph_plot": lambda d: mw.graph_plot(mw.search(d.wide)),
    "half_normal_plot": lambda d: mw.half_normal_plot(_two_way(d)),
    "influence_plot": lambda d: mw.influence_plot(_two_way(d)),
    "latent_class": lambda d: mw.latent_class(d.items, 2),
    "latent_class_plot": lambda d: mw.latent_class_plot(mw.latent_class(d.items, 2)),
    "layer_plot": lambda d: mw.layer_plot(mw.fit(d.layers, "[AC][BC] + Unidiff(A, B, by=C)")),
    "logit": _logit,
    "marginal_likelihood": lambda d: mw.marginal_likelihood(d.many_way, ". + A:B + B:C"),
    "mosaic": lambda d: mw.mosaic(_two_way(d)),
    "odds_ratio_plot": lambda d: mw.odds_ratio_plot(d.strata),
    "p1_plot": lambda d: mw.p1_plot(mw.p1(d.ties)),
    "posterior_draws": lambda d: mw.posterior_draws(_two_way(d)),
    "quasi_likelihood": _clustered(mw.quasi_likelihood, "Visits ~ B + C"),
    "rake": lambda d: mw.rake(d.many_way, _targets(d.many_way)),
    "random_intercept": _clustered(mw.random_intercept, "A ~ B + C", cluster="Set"),
    "rasch_plot": lambda d: mw.rasch_plot(mw.rasch(d.items)),
    "read": lambda d: mw.read(d.file("records")),
    "read_graph": lambda d: mw.read_graph(_chain(d)),
    "recapture_plot": lambda d: mw.recapture_plot(mw.recapture(d.histories)),
    "score_plot": lambda d: mw.score_plot(mw.fit(d.layers.margin("A", "B"), ". + RC(A, B)")),
    "search_path_plot": lambda d: mw.search_path_plot(mw.search(d.many_way)),
    "simultaneous_homogeneity": lambda d: mw.simultaneous_homogeneity(d.items, _pairs(d.items)),
    "split_graph": lambda d: mw.split_graph(_split(d)),
    "split_graph_plot": lambda d: mw.split_graph_plot(_split(d)),
    "stability_plot": lambda d: mw.stability_plot(mw.edge_stability(d.wide, samples=_SAMPLES)),
    "suggest": lambda d: mw.suggest(d.many_way, "two-way"),
    "sum_tests": lambda d: mw.sum_tests([(7.5, 6)] * (1_000 if d.large else 3)),
    "synthetic_records": lambda d: mw.synthetic_records(_two_way(d)),
    "write_csv": lambda d: mw.write_csv(d.many_way, d.path("written.csv")),
    "write_report": lambda d: mw.write_report(mw.analyze(d.many_way), d.path("report.html")),
    "zero_inflated": _clustered(mw.zero_inflated, "Visits ~ B + C"),
}


def _on_input(name, kind, variables, data, **options):
    return getattr(mw, name)(getattr(data, kind), *variables, **options)


def calls():
    """A call on `Inputs` for each public function."""
    found = dict(OTHERS)
    for kind, names in PLAIN.items():
        for name in names.split():
            found[name] = partial(_on_input, name, kind, ())
    for name in ("breslow_day", "cmh", "woolf", "zelen"):
        found[name] = partial(_on_input, name, "strata", ("A", "B"))
    public = {name for name in mw.__all__ if inspect.isfunction(getattr(mw, name))}
    if public != found.keys():
        raise LookupError(f"not timed, or not public: {sorted(public ^ found.keys())}")
    return dict(sorted(found.items()))


def shown(result):
    return result.render("png") if isinstance(result, mw.Plot) else str(result)


def _seconds(call, data):
    """A slow call is timed once, since the small input has already warmed it up."""
    start = time.perf_counter()
    shown(call(data))
    first = time.perf_counter() - start
    if data.large and first > 1:
        return first
    return timed(lambda: shown(call(data)), budget=0.05, warm_up=False)[0]


def rows():
    with tempfile.TemporaryDirectory() as folder:
        sizes = [Inputs(Path(folder), large) for large in (False, True)]
        for data in sizes:
            data.prepare()
        for name, call in calls().items():
            yield from _rows_of(name, call, sizes)


def _rows_of(name, call, sizes):
    """A test that distrusts chi-squared has two rows, each beside a peer that does as much."""
    ours = [_seconds(call, data) for data in sizes]
    label, (peer, time_peer) = f"`{name}`{_SHORTENED.get(name, '')}", PEERS.get(name, _NO_PEER)
    theirs = [time_peer(data) for data in sizes]
    found = [call(data).p for data in sizes] if name in _CHI_SQUARED else []
    if all("chi-squared" in p.method for p in found):
        yield label, *ours, peer, *theirs
        return
    ways, names = [], [peer] * len(sizes)
    alike = [*theirs]
    for place, (size, p) in enumerate(zip(("small", "large"), found, strict=True)):
        if "chi-squared" not in p.method:
            ways.append(f"{size}: {'simulated' if p.samples else 'exact'}")
            samples = p.samples or DEFAULT_SAMPLES
            other, time_other = SIMULATING[name](samples) if name in SIMULATING else _NO_PEER
            names[place] = f"{other}, {samples:,} tables" if other else "no peer simulates"
            alike[place] = time_other(sizes[place])
    yield f"{label} ({'; '.join(ways)})", *ours, "; ".join(dict.fromkeys(names)), *alike
    textbook = [_seconds(partial(call, method="chi-squared"), data) for data in sizes]
    yield f'{label} with `method="chi-squared"`', *textbook, peer, *theirs
