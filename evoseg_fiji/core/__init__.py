"""What every layer uses: data types, errors, progress, compilation and the executor."""
