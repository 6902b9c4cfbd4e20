"""The rule that every list of a graph obeys: no node is offered to itself."""

import numpy as np

from tallyrec.data.graph import with_own_nodes
from tallyrec.data.pairs import Pairs
from tallyrec.query.rules import PerList, Rules


def denying_own(rules: Rules, nodes: np.ndarray, n_nodes: int) -> Rules:
    """The rules, with each list also denied its own node. -1 marks a list that is for no node."""
    denied = (
        Pairs.empty(len(nodes), n_nodes) if rules.denied_per_list is None else rules.denied_per_list.pairs
    )
    return rules._replace(denied_per_list=PerList(with_own_nodes(denied, nodes), np.ones(len(nodes), bool)))
