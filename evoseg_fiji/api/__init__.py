"""The public functions. Each reads its inputs, calls the stages and returns a result."""
