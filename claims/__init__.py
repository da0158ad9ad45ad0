"""The papers' claims as pytest checks, one file a finding."""
