"""The registry, loading, capture of block outputs, batched decoding and the live monitor."""
