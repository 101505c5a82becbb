"""evaluate: how well a trained net does on a labelled dataset, and what it gets wrong."""
