"""The signs that trees cannot keep. LightGBM holds a sign for one feature, while all the others stay as they are."""

from collections.abc import Iterable

from fairstats.data.roles import Roles
from fairstats.errors import InputError, listing
from fairstats.formula.design import Terms
from fairstats.predictors.tree_features import TreeFeatures


def check_signed_terms(signed: Iterable[str], features: TreeFeatures, roles: Roles) -> None:
    """Refuse a sign for a term that cannot move without another, or the offset, moving too."""
    design = features.design
    columns_of = {
        name: set(design.reads(subterm.factors))
        for terms in features.terms
        for subterm in terms.subterms
        for name in design.term_names(Terms((subterm,)))
    }
    offset_columns = set(Roles(offset=roles.offset).names)
    for term in signed:
        own = columns_of[term]
        sharing = [name for name, columns in columns_of.items() if name != term and columns & own]
        shared = offset_columns.union(*(columns_of[name] for name in sharing))
        if not own <= shared:
            continue
        others = [listing(sharing)] if sharing else []
        if own & offset_columns:
            others.append("the offset")
        raise InputError(
            f"Trees cannot keep the sign of {term!r}, since the score could move the other way through "
            f"{' and '.join(others)}. Leave that out, or drop the sign. Trees find curves and interactions by "
            "themselves."
        )
