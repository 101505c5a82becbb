"""Running Python 2: its syntax through fissix, and its arithmetic, built-ins and imports."""
