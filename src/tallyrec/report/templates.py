"""The pages' templates, which escape all text."""

import jinja2
import numpy as np

from tallyrec.data.table import printable
from tallyrec.models.sections import Heading, Image


def rendered(template: str, /, **values: object) -> str:
    """One of this package's templates, filled in."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["readable"] = _readable
    environment.filters["percent"] = percent
    environment.tests["heading"] = lambda block: isinstance(block, Heading)
    environment.tests["image"] = lambda block: isinstance(block, Image)
    return environment.get_template(template).render(values)


def _readable(value: object) -> str:
    """A value for people to read: a rounded number, yes or no, or printable text."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.3g}"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return printable(value)


def percent(share: float) -> str:
    """A share with about two digits."""
    value = 100 * float(share)
    return (
        f"{value:,.0f}%"
        if abs(value) >= 9.95 or value == 0
        else f"{value:.1f}%"
        if abs(value) >= 0.05
        else "<0.1%"
    )
