"""A picture into its connected regions."""
