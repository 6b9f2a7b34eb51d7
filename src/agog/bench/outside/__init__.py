"""Scripts for the rivals' interpreters. They import nothing of agog's."""
