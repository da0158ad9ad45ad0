"""The stored format, the store, and recording into it."""
