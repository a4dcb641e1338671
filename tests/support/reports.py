"""Runs and patches for testing the report."""

from foundry.projections.summary import summary_of
from foundry.projections.trace import trace_of
from foundry.views.report import render_report
from foundry.views.report.hunks import parse

MARKUP = "\"'></pre></title><img src=planted.png onerror=alert(1)><script>alert(2)</script>"


def new_file(name, *lines):
    head = f"diff --git a/{name} b/{name}\nnew file mode 100644\n--- /dev/null\n+++ b/{name}\n"
    return head + f"@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def page_of(built, patch=""):
    trace = trace_of(built.records)
    diff = None if patch is None else parse(patch)
    return render_report(summary_of(trace), trace, diff, {"build": [diff]})
