"""One self-contained page on what some runs did, and what they found interesting."""

from agog.report.page import write_report

__all__ = ["write_report"]
