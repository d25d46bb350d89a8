"""`fairstats ols`."""

from argparse import ArgumentParser, Namespace

from fairstats.cli import fitting
from fairstats.cli.output import Output
from fairstats.regression.fair_ols import fair_ols

PURPOSE = "fit a fair linear regression"


def add_flags(command: ArgumentParser) -> None:
    fitting.add_regression_flags(command)
    fitting.add_audit_flags(command)


def run(flags: Namespace) -> Output:
    inputs = fitting.read_inputs(flags)
    inputs.arguments |= fitting.regression_arguments(flags)
    inputs.arguments["criterion"] = flags.criterion
    return fitting.fit_and_report(fair_ols, inputs, flags)
