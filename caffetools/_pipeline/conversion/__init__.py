"""A list of images to a database, whole or in shards: convert_imageset and convert_annoset."""
