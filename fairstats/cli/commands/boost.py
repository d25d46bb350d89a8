"""`fairstats boost`."""

from argparse import ArgumentParser, Namespace

from fairstats.boost.fair_boost import fair_boost
from fairstats.cli import bounds, fitting, repeats
from fairstats.cli.arguments import family_of, mapping, pick
from fairstats.cli.output import Output

PURPOSE = "fit fair boosted trees"


def add_flags(command: ArgumentParser) -> None:
    fitting.add_tree_flags(command)
    bounds.add_flags(command)
    command.add_argument("--blind", action=repeats.Switch, default=True, help="default: blind")
    command.add_argument("--offset", metavar="COLUMN", help="a score to start from, on the linear predictor's scale")
    command.add_argument("--missing", choices=("keep", "drop", "raise"), default="keep", help="default: keep")
    fitting.add_audit_flags(command)


def run(flags: Namespace) -> Output:
    inputs = fitting.read_inputs(flags)
    inputs.arguments |= fitting.tree_arguments(flags)
    inputs.arguments |= pick(flags, "blind", "offset", "counts", "missing")
    inputs.arguments["params"] = mapping(flags, "params")
    inputs.arguments["family"] = family_of(flags)
    return fitting.fit_and_report(fair_boost, inputs, flags)
