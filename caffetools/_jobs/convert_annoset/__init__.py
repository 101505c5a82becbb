"""SSD's convert_annoset: convert_imageset's pipeline, with boxes in the records."""
