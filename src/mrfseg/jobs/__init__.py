"""Short compositions of class models and priors: what the public functions run."""
