"""What each kind of structured term says, in plain words."""

from multiway.formula.model import Model, Term
from multiway.models.structured.terms import layer_variables
from multiway.text import in_words

_ALONE = {
    "Diag": "{names} agree more or less often than the rest of the model would have it",
    "Upper": "Where {names} differ, one is higher with the same odds, however far apart they are",
    "Topo": "The cells of {names} fall into classes, each with its own density",
    "RC": "{names} are associated along scores that are estimated for their levels",
    "Unidiff": "The association of {names} has one pattern",
    "Lin": "{names} is shifted towards one end of its scale",
}


def term_sentence(term: Term, model: Model) -> str:
    """One sentence for a term of `model`."""
    ordered = [factor.variables[0] for factor in term if factor.function == "Lin"]
    whole = [factor.variables[0] for factor in term if factor.is_variable]
    places = [f"{f.variables[0]} {f.level}" for f in term if f.level is not None]
    others = [factor for factor in term if factor.function not in ("", "Lin")]
    layers = whole
    if len(others) == 1 and not ordered and others[0].function in (*_ALONE, "Symm"):
        (factor,) = others
        names = in_words(factor.variables)
        if factor.function == "Symm":
            free = " apart from their margins" if model.has(factor.variables[:1]) else ""
            sentence = f"{names} are interchangeable{free}"
        else:
            sentence = _ALONE[factor.function].format(names=names)
        if by := layer_variables(factor):
            sentence += f", with a strength that varies with {in_words(by)}"
    elif others or not (ordered or whole):
        return f"The counts also follow the term {':'.join(map(str, term))}."
    elif len(ordered) > 1:
        sentence = f"{in_words(ordered)} are associated along their order, by one odds ratio a step"
    elif ordered and whole:
        sentence = (
            f"{ordered[0]} leans towards its high or low levels according to {in_words(whole)}"
        )
        layers = []
    elif ordered:
        sentence = _ALONE["Lin"].format(names=ordered[0])
    else:
        state = "have an association of their own" if len(whole) > 1 else "has shares of its own"
        sentence, layers = f"{in_words(whole)} {state}", []
    sentence += f", separately for each level of {in_words(layers)}" if layers else ""
    return f"{sentence} in {in_words(places)}." if places else f"{sentence}."
