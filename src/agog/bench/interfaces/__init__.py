"""Times every command and public call, on a small input, a usual one and ten times that."""
