"""The Potts prior: costs into labels."""
