"""Views made straight from masks, classes and weights, with no metadata."""

import headrace as hr
import numpy as np
from headrace import _views
from headrace._arrays import encode


def kept(ds, mask):
    return hr.Dataset(_views.keep(ds._chain, mask))


def balanced_by(ds, classes, shares, samples=None, group=1):
    step = {"kind": "by_class", "classes": encode("u4", [classes]), "shares": encode("f8", [shares]), "group": group}
    return hr.Dataset(ds._chain.derive({**step, "samples": samples or -(-len(ds) // group) * group}))


def weighted_by(ds, weights, samples=None):
    weights = encode("f4" if np.asarray(weights).dtype == np.float32 else "f8", [weights])
    return hr.Dataset(ds._chain.derive({"kind": "by_weight", "weights": weights, "samples": samples or len(ds)}))


def ids_of(ds):
    return _views.ids_of(ds._chain)
