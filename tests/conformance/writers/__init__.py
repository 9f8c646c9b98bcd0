"""Writers of the cases that are too many to keep: the model supplies their expectations."""
