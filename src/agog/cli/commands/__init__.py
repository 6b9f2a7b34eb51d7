"""One module for each command. Its name is the command's, and its function `command` runs it.

A module may also have a `Parser`, in place of Typer's class of command.
"""
