"""`p1`, and what its result tells about a network."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.errors import InputError, UnsupportedError, check_choice, listing
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.models.p1.family import P1Family, dyad_table
from multiway.models.p1.network import Network
from multiway.results.base import plain
from multiway.results.estimate import Estimates
from multiway.results.fit import Fit
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.latent.dyads import BOTH, ONE, DyadModel
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.text import Grid, Summary, fixed, number, plural

if TYPE_CHECKING:
    import pandas as pd

_MOST_NODES_PRINTED = 40


def p1(
    network: Any,
    *,
    nodes: Iterable[object] = (),
    reciprocity: bool = True,
    blocks: Mapping[Any, Any] | str | None = None,
    block_effects: str = "same",
) -> "P1Fit":
    """Fit Holland and Leinhardt's p1 model to a directed network.

    Args:
        network: a networkx digraph, pairs of sender and receiver, a frame of two such columns,
            a two-way `Table` of them, or a square adjacency array or frame.
        nodes: nodes to include although they may have no tie.
        reciprocity: whether a tie makes its return more or less likely.
        blocks: each node's block, or the name of the graph's node attribute that holds it.
        block_effects: "same" for one effect of sharing a block; "pairs" for one from each block
            to each, against the first in alphabetical order.
    """
    check_choice("block effect", block_effects, ("same", "pairs"))
    if isinstance(nodes, str) or not isinstance(nodes, Iterable):
        raise InputError(f"nodes must be a list of the nodes' names, not {nodes!r}")
    if isinstance(blocks, str) and hasattr(network, "is_directed"):
        blocks = dict(network.nodes(data=blocks))
    if blocks is not None and not hasattr(blocks, "items"):
        raise InputError("blocks must map each node to its block, or name a graph's node attribute")
    assert not isinstance(blocks, str)
    data = Network.of(network, [*nodes, *(() if blocks is None else blocks.keys())])
    effects, names = np.zeros(data.ties.shape, dtype=np.int8), list[str]()
    if blocks is not None:
        effects, names = data.block_effects(blocks, block_effects)
    table = dyad_table(data.nodes, data.ties, data.notes)
    model = "p1" + " without reciprocity" * (not reciprocity)
    model += f", with {plural(len(names), 'block effect')}" * bool(names)
    return P1Fit(model, P1Family(table, DyadModel(effects, bool(reciprocity)), names))


class P1Fit(Fit):
    """A fitted p1 model. Its table has a row of four states for each pair of nodes.

    G² depends on the data only through the totals that the model fits, so it tests nothing:
    `p_value` is that of `test()`, by the number of transitive triples.
    """

    family: P1Family

    @cached_property
    def effects(self) -> Estimates:
        """Density, reciprocity and the block effects, as log odds."""
        return self.family.estimates("network")

    @cached_property
    def sending(self) -> Estimates:
        """Each node's tendency to send ties; the finite ones sum to zero."""
        return self.family.estimates("sending")

    @cached_property
    def receiving(self) -> Estimates:
        """Each node's tendency to receive ties; the finite ones sum to zero."""
        return self.family.estimates("receiving")

    @property
    def probabilities(self) -> "pd.DataFrame":
        """The chance of a tie from each row's node to each column's."""
        import pandas as pd

        chances, nodes = self.family.solution.chances, list(self.family.nodes)
        return pd.DataFrame(chances[ONE] + chances[BOTH], nodes, nodes)

    @property
    def p(self) -> PValue:
        """The p-value of `test()` with its method."""
        return self._test.p

    @property
    def asymptotic_p(self) -> None:
        """There is none: the parameters grow with the network, and each dyad is seen once."""

    def test(
        self,
        statistic: str | float = "transitivity",
        *,
        samples: int | None = None,
        seed: int = DEFAULT_SEED,
    ) -> Test:
        """An exact test of fit, among graphs with the same degrees and other fitted totals.

        Args:
            statistic: "transitivity", for too many or too few triples a → b → c with a → c; or
                "pearson", for dyads that are unlikely under the fit.
        """
        if statistic == "lr":
            raise UnsupportedError(
                "G² is the same for all graphs with these totals; it tests nothing"
            )
        check_choice("statistic", str(statistic), ("transitivity", "pearson"))
        simulation = Simulation(samples, seed)
        if statistic == "pearson":
            return Test(
                f"Fit of {self.model}, by X²", self.x2, None, self.family.pearson(simulation)
            )
        triples, mean, p = self.family.transitivity(simulation)
        return Test(
            f"Transitive triples: {triples:,.0f}, against {mean:,.1f} expected", triples, None, p
        )

    @cached_property
    def _test(self) -> Test:
        return self.test()

    def zero_notes(self) -> list[str]:
        notes = []
        for estimates in (self.sending, self.receiving, self.effects):
            values, names = estimates.estimate, np.array(estimates.names)
            kinds = {
                "−∞": values == -np.inf,
                "+∞": values == np.inf,
                "no finite value": np.isnan(values),
            }
            notes += [
                f"{estimates.title.lower()} with {kind}: {listing(names[which].tolist(), 20)}"
                for kind, which in kinds.items()
                if which.any()
            ]
        return notes

    def details(self) -> list[str | Grid]:
        family = self.family
        if len(family.nodes) > _MOST_NODES_PRINTED:
            return [self.effects.grid()]
        columns = (
            *(family.ties.sum(axis=1), self.sending.estimate, self.sending.se),
            *(family.ties.sum(axis=0), self.receiving.estimate, self.receiving.se),
        )
        rows = [
            [n, *(number(v, 3) for v in row)]
            for n, *row in zip(family.nodes, *columns, strict=True)
        ]
        header = ["node", "sent", "sending", "SE", "received", "receiving", "SE"]
        return [self.effects.grid(), Grid([header], rows)]

    def summary(self) -> Summary:
        ties = self.family.ties
        lines = [
            f"{plural(len(ties), 'node')}, {plural(ties.sum(), 'tie')}, "
            f"{plural((ties & ties.T).sum() // 2, 'mutual pair')}; "
            f"log-likelihood {fixed(-self.g2 / 2)}",
            f"{self._test.name}, {self.p}",
        ]
        return Summary(str(self.model), [*lines, *self.details()], self.notes)

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("effects", "sending", "receiving")}
        return super().to_dict() | plain(own | {"test": self._test})
