"""`fairstats glm`."""

from argparse import ArgumentParser, Namespace

from fairstats.cli import fitting, shared_flags
from fairstats.cli.arguments import family_of, pick
from fairstats.cli.output import Output
from fairstats.families.base import glm_families
from fairstats.regression.fair_glm import fair_glm

PURPOSE = "fit a fair generalised linear model"


def add_flags(command: ArgumentParser) -> None:
    fitting.add_regression_flags(command)
    shared_flags.add_family(command, glm_families())
    shared_flags.add_exposure(command)
    command.add_argument(
        "--weigh", choices=("rows", "exposure"), default="rows", help="how the bound weighs Poisson counts"
    )
    shared_flags.add_power(command)
    shared_flags.add_offset(command)
    fitting.add_audit_flags(command)


def run(flags: Namespace) -> Output:
    inputs = fitting.read_inputs(flags)
    inputs.arguments |= fitting.regression_arguments(flags)
    inputs.arguments |= pick(flags, "criterion", "offset", "exposure", "weigh")
    inputs.arguments["family"] = family_of(flags)
    return fitting.fit_and_report(fair_glm, inputs, flags)
