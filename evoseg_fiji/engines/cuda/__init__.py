"""The surfel model on an NVIDIA GPU, with all the trials of a call growing together."""
