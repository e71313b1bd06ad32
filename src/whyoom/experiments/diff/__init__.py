"""What changed between two runs, and why."""

from whyoom.experiments.diff.caveats import caveats
from whyoom.experiments.diff.differences import differences
from whyoom.experiments.diff.findings import finding_changes
from whyoom.experiments.diff.gate import Allowance, judge
from whyoom.experiments.diff.pools import pool_changes
from whyoom.experiments.diff.side import Side
from whyoom.experiments.diff.summary import summarise
from whyoom.report.model.diff import Diff


def compare(before: Side, after: Side, allowances: list[Allowance]) -> Diff:
    pools = pool_changes(before, after)
    findings = finding_changes(before.report, after.report, [pool.change for pool in pools])
    return Diff(
        schema=1,
        summary=summarise(before, after, pools, findings),
        caveats=list(caveats(before, after, pools)),
        gate=judge(before, after, pools, allowances) if allowances else None,
        pools=[pool.change for pool in pools],
        findings=findings,
        differences=list(differences(before, after)),
        before=before.report,
        after=after.report,
    )
