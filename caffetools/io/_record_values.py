"""Any Record as a database's value. A detection record states its image's shape."""

from caffetools.io._images.record_facts import form_of
from caffetools.io._records.record import Record
from caffetools.io._records.serializing import (
    serialize_annotated,
    serialize_array,
    serialize_encoded,
)


def serialize_record(record: Record) -> bytes:
    """A Datum, or SSD's AnnotatedDatum if the record was one or has boxes."""
    if record.annotated or record.boxes is not None:
        content = (record.encoded or b"") if record.pixels is None else record.pixels
        return serialize_annotated(content, form_of(record).shape, record.boxes, record.label)
    if record.pixels is None:
        return serialize_encoded(record.encoded or b"", record.label)
    return serialize_array(record.pixels, record.label)
