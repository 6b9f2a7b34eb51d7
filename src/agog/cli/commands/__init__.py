"""One module for each command. Its name is the command's, and its function `command` runs it."""
