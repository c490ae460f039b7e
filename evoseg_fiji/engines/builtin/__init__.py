"""The surfel model on the CPU, vectorised and threaded."""
