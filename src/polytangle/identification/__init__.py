"""Each kind of model proposes its settings, and fits them to the rows that it is given."""
