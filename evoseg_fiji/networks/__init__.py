"""Running and training the small networks, for images of any number of dimensions."""
