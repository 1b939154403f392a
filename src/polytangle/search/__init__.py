"""Choose a model by free runs on held-out rows."""
