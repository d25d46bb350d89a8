"""`fairstats audit`."""

from argparse import ArgumentParser, Namespace

from fairstats.audit import local_law
from fairstats.audit.fair_audit import fair_audit
from fairstats.audit.results import Audit, tables_of
from fairstats.cli import shared_flags
from fairstats.cli.arguments import audit_options, first_given, given, pick, sensitive_of, typed_labels
from fairstats.cli.calling import call
from fairstats.cli.output import Output, flagged_in_audit, summaries
from fairstats.cli.reading.table import read_table
from fairstats.errors import InputError
from fairstats.render import spreadsheet

PURPOSE = "audit a column of scores or decisions"

_LAW_FLAGS = ("sex", "race", "exclude", "reason", "auditor", "audit_date", "distribution_date", "data_source")


def add_flags(command: ArgumentParser) -> None:
    shared_flags.add_data(command)
    shared_flags.add_reporting(command)
    command.add_argument("--prediction", required=True, metavar="COLUMN", help="the scores or decisions")
    shared_flags.add_scored_rows(command)
    command.add_argument("--select", type=float, metavar="SHARE", help="favour this share of the rows")
    command.add_argument("--inclusive", action="store_true", help="a score that equals --threshold is favourable too")
    command.add_argument("--output", metavar="OUT.csv", help="write the table of groups; to .xlsx, every table")
    shared_flags.add_audit(command, "the audit")

    section = command.add_argument_group("New York City's Local Law 144")
    section.add_argument("--local-law-144", action="store_true", help="add its tables, and write those to --output")
    section.add_argument("--sex", metavar="COLUMN", help="if there are over two attributes")
    section.add_argument("--race", metavar="COLUMN", help="likewise")
    section.add_argument(
        "--exclude", action="store_const", const=True, help="give no ratio to a category with under 2%% of the known"
    )
    section.add_argument("--reason", metavar="TEXT", help="the auditor's reason for that")
    section.add_argument("--auditor", metavar="NAME", help="who made the audit")
    section.add_argument("--audit-date", metavar="DATE", help="when it was made")
    section.add_argument("--distribution-date", metavar="DATE", help="when the employer began to use the tool")
    section.add_argument("--data-source", metavar="TEXT", help="where the data came from")


def run(flags: Namespace) -> Output:
    law_flag = first_given(flags, *_LAW_FLAGS)
    if law_flag and not flags.local_law_144:
        raise InputError(f"{law_flag} is for --local-law-144, so it needs that.")

    table = read_table(flags)
    audit = call(
        fair_audit,
        table,
        favourable_outcome=typed_labels(flags.favourable_outcome, table.get(flags.outcome)),
        sensitive=sensitive_of(flags, table),
        **pick(flags, "prediction", "outcome", "inclusive", "select", "weights", "counts", "cluster"),
        **audit_options(flags, table.get(flags.prediction)),
    )
    flagged = flagged_in_audit(audit, flags.fail_on_flag)
    law = None
    if flags.local_law_144:
        law = audit.local_law_144(**given(flags, *_LAW_FLAGS))

    if flags.report:
        audit.report(flags.report, **given(flags, "title"), local_law_144=law or False)
    if flags.output:
        _write_tables(audit, law, flags)

    figures = {"nobs": audit.nobs, "threshold": audit.threshold, "cod": audit.cod, "findings": audit.findings}
    if flags.json:
        figures |= tables_of(audit)
        if law:
            figures["local_law_144"] = law.table
        if law and flags.by:
            figures["local_law_144_jobs"] = law.jobs
    return Output(summaries(audit, law), figures, flagged)


def _write_tables(audit: Audit, law: local_law.LocalLaw144 | None, flags: Namespace) -> None:
    """The law's tables if there are any, and otherwise the audit's."""
    if flags.output.lower().endswith(".xlsx"):
        (law or audit).to_excel(flags.output)
        return
    table = local_law.flat(law) if law else audit.groups.reset_index()
    spreadsheet.write_csv(flags.output, table, flags.decimal)
