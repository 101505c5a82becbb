"""What a dataset holds: its survey, its problems, look-alikes, fingerprint and pixel sums."""
