"""The surfel model on the CPU, vectorised and threaded. docs/engine.md explains a step."""
