"""A database's values: Datum, SSD's AnnotatedDatum and the forks' variants of them."""
