"""Evidence to estimates with intervals; one module a finding."""
