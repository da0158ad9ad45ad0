"""Co-occurrence spectra, crystallized models and the depth sweep."""
