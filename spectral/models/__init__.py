"""The registry, settings, loading, capture of block outputs and batched decoding."""
