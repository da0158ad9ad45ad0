"""One module of figures a finding."""
