"""Views made straight from masks, classes and weights, with no metadata."""

import headrace as hr
from headrace import _views


def _of_datasets(step):
    return lambda ds, *arguments, **named: hr.Dataset(step(ds._chain, *arguments, **named))


kept, balanced_by, weighted_by, joined_by = map(
    _of_datasets, (_views.keep, _views.balanced, _views.weighted, _views.joined)
)


def ids_of(ds):
    return _views.ids_of(ds._chain)


def ids_at(ds, positions):
    return _views.ids_at(ds._chain, positions)
