"""`fairstats cox`."""

from argparse import ArgumentParser, Namespace

from fairstats.cli import fitting, shared_flags
from fairstats.cli.output import Output
from fairstats.errors import InputError
from fairstats.regression.fair_cox import fair_cox

PURPOSE = "fit a fair Cox model of times to an event"


def add_flags(command: ArgumentParser) -> None:
    fitting.add_regression_flags(command, criterion=False)
    shared_flags.add_offset(command)
    fitting.add_audit_flags(command)


def run(flags: Namespace) -> Output:
    inputs = fitting.read_inputs(flags)
    inputs.arguments |= fitting.regression_arguments(flags)
    inputs.arguments["offset"] = flags.offset
    group_bounds = inputs.arguments.pop("bounds")
    if group_bounds:
        raise InputError("A Cox model takes no bounds on groups. Bound its CoD with --eps.")
    return fitting.fit_and_report(fair_cox, inputs, flags)
