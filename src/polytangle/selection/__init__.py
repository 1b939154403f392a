"""Choose a model by free runs on held-out rows. Nothing here knows a kind of model."""
