"""From a source to a sink: selecting, recoding, counting, resuming and sharding."""
