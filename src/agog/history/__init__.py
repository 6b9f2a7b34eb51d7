"""Keeps every transition: append-only, compressed, and readable without loading it all.

A history is a folder of segments, one for each time that a writer opened it. A segment is two
files of records: `N.steps` holds a header and then chunks of transitions, and `N.notes` what the
engine made of each chunk. Nothing is ever rewritten.
"""

from agog.history.reader import History
from agog.history.writer import HistoryWriter

__all__ = ["History", "HistoryWriter"]
