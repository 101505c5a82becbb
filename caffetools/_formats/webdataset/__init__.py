"""WebDataset: tar files in which a sample's members follow each other and share a name."""
