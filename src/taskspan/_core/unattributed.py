"""The attributes in which an agent's span holds the usage that no span below it has."""

from dataclasses import fields

from taskspan._core.totals import Totals

UNATTRIBUTED_NAMES = {
    each.name: f"taskspan.unattributed.{each.name.replace('_usd', '.usd')}" for each in fields(Totals)
}
"""By the field of `Totals`."""
