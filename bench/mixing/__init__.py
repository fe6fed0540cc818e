"""What the loader's order costs in accuracy, on data that is sorted by class."""
