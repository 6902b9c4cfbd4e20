"""What the graph model adds to the report: the chains' traces."""

import numpy as np

from tallyrec.models.powerlaw.graph.scorer import QUANTITIES
from tallyrec.models.powerlaw.report import CURVES, traces
from tallyrec.models.sections import FamilyReport, Section


def family_report(posterior: dict[str, np.ndarray] | None) -> FamilyReport:
    """The family's curves, and the traces of the ``posterior``, which an EM fit lacks."""
    return FamilyReport(
        sections=[] if posterior is None else [Section("Traces", traces(posterior, QUANTITIES))],
        curves=CURVES,
        factors_note="They are the communities of the first chain.",
    )
