"""From a context's id to the fit that answers within it."""

from collections.abc import Iterable
from dataclasses import replace

from tallyrec.data.vocabulary import Id
from tallyrec.errors import SettingsError
from tallyrec.families import offering
from tallyrec.messages import option
from tallyrec.query.capabilities import HasContexts
from tallyrec.query.fitted import Fitted
from tallyrec.query.ids import known_indices


def in_context(fit: Fitted, context: Id | None) -> Fitted:
    """The same fit with the scores of one context. None leaves them summed over all."""
    if context is None:
        return fit
    contexts = fit.data.contexts
    if contexts is None:
        raise SettingsError(
            f"This model has no contexts. Leave out {option('context')}, or fit {offering('context')} "
            "to a log that was read with a column of contexts."
        )
    if isinstance(context, Iterable) and not isinstance(context, str | bytes):
        raise SettingsError(f"{option('context')} takes one id. Ask for each context in a call of its own.")
    remedy = "Leave it out for the sum over all contexts."
    (index,) = known_indices(contexts.vocabulary, [context], "context", remedy)
    return replace(fit, scorer=HasContexts.required(fit.scorer).in_context(int(index)))
