"""Sources and sinks: one module a format, and one table by which every command finds them."""
