"""An HTML report, taken apart."""

import base64
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self.images = set(), set(), [], []
        self.anchors, self.links, self.commands, self._tag = set(), [], [], None
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._tag = tag
        self.anchors.update(f"#{value}" for name, value in attributes if name == "id")
        self.links += [value for name, value in attributes if name == "href"]
        self.attributes.update(dict(attributes))
        if source := dict(attributes).get("src"):
            file = base64.b64decode(source.removeprefix("data:image/webp;base64,"), validate=True)
            self.images.append(cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR))

    def handle_data(self, data):
        self.texts.append(data)
        if self._tag == "pre" and data.strip():
            self.commands.append(data)
