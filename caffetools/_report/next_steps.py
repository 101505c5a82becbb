"""What to do about each finding. No step changes the dataset: each writes a new one, or looks."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.copies import keys_of
from caffetools._analysis.examined import Examined
from caffetools._report.commands import Invocation, as_argument, command, quote

_MOST_KEYS = 100  # in one command


class Step(NamedTuple):
    sentence: str
    commands: Sequence[str]


class NextSteps:
    def __init__(self, found: Examined, invocation: Invocation) -> None:
        self._found, self._report, self._call = found, found.report, invocation

    def for_topic(self, topic: str, subject: str) -> Iterator[Step]:
        remedies: dict[str, Callable[[], Iterator[Step]]] = {
            "leak": self._clean,
            "copies": self._clean,
            "bad_records": self._clean,
            "bad_targets": self._clean,
            "bad_boxes": self._drop_bad_boxes,
            "no_boxes": self._drop_boxless,
            "mask_sizes": self._drop_misfits,
            "mixed_shapes": self._resize,
            "channels": self._recolour,
            "foreign_records": self._rewrite,
            "sorted_labels": self._shuffle,
            "unpadded_keys": self._order_keys,
            "numbering": self._renumber,
            "unpaired_keys": self._compare_keys,
            "unpaired_counts": self._compare_keys,
            "other_numbering": self._renumber_by_name,
            "strict": self._allow,
        }
        if topic in remedies:
            yield from remedies[topic]()
        elif topic == "incomparable":
            yield Step("See what it holds:", [command("inspect", as_argument(subject))])
        else:
            yield Step(_ADVICE.get(topic, _CHECK_AGAIN), [self._look(topic)])

    def listing(self, topic: str) -> str:
        """The command that names all records of a gallery."""
        call = self._call
        channels, height, width = self._report._usual_shape()
        rows = f"{call.inspect('--list')} | awk -F'\\t'"
        filters = {
            "mixed_shapes": f"{rows} '$3 !~ /x{height}x{width}$/'",
            "channels": f"{rows} '$3 !~ /^{channels}x/'",
            "bad_boxes": f"""{call.inspect("--list", "--json")} | grep '"problem": "'""",
            "no_boxes": f"""{call.inspect("--list", "--json")} | grep -F '"boxes": []'""",
        }
        if topic == "mask_sizes":
            return self._side_by_side("1,3")
        checks = "--dry_run", "--rejects", "-", *call.comparison(), *call.pairing(), *call.reading
        return filters.get(topic) or command("clean", *checks, as_argument(call.path))

    def _clean(self) -> Iterator[Step]:
        call, rejects = self._call, self._call.new_file("rejects.csv")
        sentence = (
            "Write the dataset without its bad records, copies and leaks. Copies whose labels "
            f"differ all go. {rejects} then says why each record went."
        )
        flags = *call.comparison(), "--rejects", rejects
        yield Step(sentence, [call.rewrite("clean", "clean", *flags)])

    def _exclude(self, sentence: str, listing: str, result: str) -> Step:
        keys = self._call.new_file(f"{result}.txt")
        write = self._call.rewrite("copy", result, "--exclude", keys)
        return Step(sentence, [f"{listing} > {quote(keys)}", write])

    def _drop_bad_boxes(self) -> Iterator[Step]:
        sentence = "Correct their annotations and convert again, or leave these records out:"
        yield self._exclude(sentence, self.listing("bad_boxes"), "no_bad_boxes")

    def _drop_boxless(self) -> Iterator[Step]:
        if self._report._classes():
            sentence = "They train as background. If they only lack annotations, leave them out:"
            yield self._exclude(sentence, self.listing("no_boxes"), "with_boxes")
        else:
            sentence = "Check the annotations that the list names, and convert again. See a record:"
            yield Step(sentence, [self._call.inspect("--index", "0")])

    def _drop_misfits(self) -> Iterator[Step]:
        misfits = self._found.misfit_masks
        if len(misfits) > _MOST_KEYS or len(misfits) == self._report.count:
            sentence = "Convert images and masks together, with --label_db. Compare their shapes:"
            yield Step(sentence, [self.listing("mask_sizes")])
            return
        keys = " ".join(map(quote, keys_of(self._found.source, np.array(misfits))))
        sentence = "Draw these masks again, or leave the records out:"
        yield self._exclude(sentence, f"printf '%s\\n' {keys}", "no_misfits")

    def _resize(self) -> Iterator[Step]:
        _, height, width = map(str, self._report._usual_shape())
        flags = "--resize_height", height, "--resize_width", width
        sentence = "Give all the commonest size. --resize_mode crop or pad would keep proportions."
        yield Step(sentence, [self._call.rewrite("copy", "resized", *flags)])

    def _recolour(self) -> Iterator[Step]:
        if self._report._usual_shape()[0] == 1:
            yield Step("Make all gray:", [self._call.rewrite("copy", "gray", "--gray")])
        elif self._report.formats.keys() & {"raw", "float"}:
            sentence = "Convert their files again without --gray, or leave these records out:"
            yield self._exclude(sentence, self.listing("channels"), "same_channels")
        else:
            sentence = "Set force_color in the data layer, or store all as pixels in colour:"
            yield Step(sentence, [self._call.rewrite("copy", "colour", "--raw")])

    def _rewrite(self) -> Iterator[Step]:
        yield Step("Store them as Caffe's own:", [self._call.rewrite("copy", "datums", "--raw")])

    def _shuffle(self) -> Iterator[Step]:
        yield Step("Mix the records:", [self._call.rewrite("copy", "shuffled", "--shuffle")])

    def _order_keys(self) -> Iterator[Step]:
        line = self._call.rewrite("copy", "ordered", "--numeric_order")
        yield Step("Put the records in the order of their numbers:", [line])

    def _renumber(self) -> Iterator[Step]:
        table = self._call.new_file("numbers.txt")
        labels = f"{self._call.inspect('--list')} | cut -f2 | grep '[0-9]' | sort -nu"
        sentence = (
            f"Number the classes from 0, in their order. {table} gets the old and new numbers. "
            "Use that same file for the other splits, so that they agree."
        )
        lines = [
            f"{labels} | awk '{{print $1, NR - 1}}' > {quote(table)}",
            self._call.rewrite("copy", "renumbered", "--relabel", table),
        ]
        yield Step(sentence, lines)

    def _renumber_by_name(self) -> Iterator[Step]:
        line = self._call.rewrite("copy", "renumbered", *self._call.naming)
        yield Step("Give the classes the numbers that the file has:", [line])

    def _compare_keys(self) -> Iterator[Step]:
        sentence = "Convert images and labels together, with --label_db. See their keys in pairs:"
        yield Step(sentence, [self._side_by_side("1")])

    def _side_by_side(self, columns: str) -> str:
        call = self._call
        if not call.label_db:
            return call.inspect("--list")
        both = call.inspect("--list"), command("inspect", "--list", as_argument(call.label_db))
        return " ".join(["paste", *(f"<({rows} | cut -f{columns})" for rows in both)])

    def _allow(self) -> Iterator[Step]:
        call, names = self._call, ",".join(dict.fromkeys(self._report.problem_names))
        checks = "--verify", *call.comparison(), *call.pairing(), *call.naming
        sentence = "Mend the problems below, or name those that you accept. This accepts all:"
        yield Step(sentence, [call.inspect("--strict", "--allow", names, *checks)])

    def _look(self, topic: str) -> str:
        """For what can only be mended where the dataset was made."""
        call = self._call
        if topic in ("turned_boxes", "background_boxes", "blank_masks", "gray_level_masks"):
            sheet = "--sheet", call.new_file("sheet.png")
            return call.inspect(*sheet, *call.pairing(), *call.naming)
        if topic in ("channels_last", "several_labels"):
            return call.inspect("--index", "0")
        if topic in ("one_label", "non_finite_labels"):
            return call.inspect("--list")
        return call.inspect("--json", *call.pairing(), *call.naming)


_CHECK_AGAIN = "Make the dataset again, or correct what you expect. This shows what it has:"
_ADVICE = {
    "empty": "Convert it again, and read that command's warnings. This shows what it has:",
    "channels_last": "Correct the script that wrote it. This shows a record's shape:",
    "one_label": "Give the list labels, or the images class folders. This shows each label:",
    "several_labels": "Convert the list with --label_db for Caffe. This shows a record's labels:",
    "non_finite_labels": "Correct those labels and convert again. This shows each record's:",
    "nameless_labels": "Add the names to that file. This gives the labels that are in use:",
    "empty_classes": "Add images of them, or take them out of the names. This counts each class:",
    "background_boxes": "Start the label map's classes at 1, and convert again. See the boxes:",
    "turned_boxes": "If the boxes are misplaced on this sheet, convert again with --quality 95:",
    "blank_masks": "Turn 255 into 1 with --mask_map if it marks a class. See the masks:",
    "gray_level_masks": "Turn the levels into classes with --mask_map. See the masks:",
}
