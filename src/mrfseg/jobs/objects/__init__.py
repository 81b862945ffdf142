"""`objects`: the separate things of a class, numbered and measured."""
