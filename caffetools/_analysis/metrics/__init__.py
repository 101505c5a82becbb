"""How well a net's predictions agree with a dataset's classes, boxes or masks."""
