"""The stored format, the store, and the identity of runs. Nothing here imports torch."""
