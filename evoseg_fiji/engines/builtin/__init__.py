"""The surfel model on the CPU, vectorised and threaded. docs/architecture.md explains a step."""
