"""What to do about each finding. No step changes the dataset: each writes a new one, or looks."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from caffetools._analysis.copies import keys_of
from caffetools._analysis.examined import Examined
from caffetools._base.outputs import is_stream
from caffetools._report.commands import Invocation, as_argument, command, quote

_MOST_KEYS = 100  # in one command

# For what can only be mended where the dataset was made. Each ends in a look at the dataset.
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
_UNMET = "Make the dataset again, or correct what you expect. This shows what it has:"


class NextStep(NamedTuple):
    sentence: str
    commands: Sequence[str]


class NextSteps:
    def __init__(self, found: Examined, invocation: Invocation) -> None:
        self._found, self._report, self._call = found, found.report, invocation
        # What writes a dataset takes one split at a time.
        splits = list(found.source.splits)
        if {"train", "val", "trainval"} <= set(splits):
            splits.remove("trainval")
        self._parts = [invocation.of_split(name) for name in splits] or [invocation]

    @property
    def _lists_targets(self) -> bool:
        """Whether it is a list with masks or numbers, which need a database of their own."""
        return self._found.targets is not None and not self._call.label_db

    def for_topic(self, topic: str, subject: str) -> NextStep:
        if is_stream(self._call.path):
            return NextStep(
                "Save the list as a file and inspect that, to get a command for this.", []
            )
        remedies: dict[str, Callable[[], NextStep]] = {
            "leak": self._clean,
            "copies": self._clean,
            "bad_records": self._clean,
            "bad_targets": self._clean,
            "bad_boxes": self._drop_bad_boxes,
            "no_boxes": self._drop_boxless,
            "mask_sizes": self._drop_misfits,
            "mixed_shapes": self._resize,
            "channels": self._recolour,
            "foreign_records": lambda: self._copy("Store them as Datums:", "datums", "--raw"),
            "sorted_labels": lambda: self._copy("Mix the records:", "shuffled", "--shuffle"),
            "unpadded_keys": lambda: self._copy("Order them:", "ordered", "--numeric_order"),
            "numbering": self._renumber,
            "other_numbering": self._renumber_by_name,
            "unpaired_keys": self._compare_keys,
            "unpaired_counts": self._compare_keys,
            "incomparable": lambda: NextStep(
                "See why:", [command("inspect", as_argument(subject))]
            ),
            "strict": self._allow,
        }
        if topic in remedies:
            return remedies[topic]()
        return NextStep(_ADVICE.get(topic, _UNMET), [self._look(topic)])

    def listing(self, topic: str) -> str:
        """The command that names all records of a gallery."""
        call = self._call
        if topic in ("mixed_shapes", "channels", "bad_boxes", "no_boxes"):
            return self._rows(topic, call)
        if topic == "mask_sizes":
            return self._side_by_side("1,3")
        if topic == "bad_targets" and call.label_db:
            return command("inspect", "--json", "--verify", as_argument(call.label_db))
        return call.inspect("--json", "--verify", *call.comparison(), *call.pairing())

    def _rows(self, topic: str, call: Invocation) -> str:
        channels, height, width = self._report._usual_shape()
        rows, objects = call.inspect("--list"), call.inspect("--list", "--json")
        return {
            "mixed_shapes": f"{rows} | awk -F'\\t' '$3 !~ /x{height}x{width}$/'",
            "channels": f"{rows} | awk -F'\\t' '$3 !~ /^{channels}x/'",
            "bad_boxes": f"""{objects} | grep '"problem": "'""",
            "no_boxes": f"""{objects} | grep -F '"boxes": []'""",
        }[topic]

    def _copy(self, sentence: str, result: str, *flags: str) -> NextStep:
        return NextStep(sentence, [self._copy_line(part, result, *flags) for part in self._parts])

    def _copy_line(self, part: Invocation, result: str, *flags: str) -> str:
        """Without --max_errors, a bad record would stop it."""
        surveys = self._found.survey, self._found.target_survey
        bad = sum(survey.bad_count for survey in surveys if survey)
        if self._lists_targets:
            flags = (*flags, "--label_dest", part.new_file(f"{result}_labels"))
            bad += len(self._found.misfit_masks)
        if bad:
            flags = (*flags, "--max_errors", str(bad))
        return part.rewrite("copy", result, *flags)

    def _exclude(
        self, sentence: str, result: str, listing: Callable[[Invocation], str]
    ) -> NextStep:
        lines = []
        for part in self._parts:
            keys = part.new_file(f"{result}.txt")
            lines.append(f"{listing(part)} > {quote(keys)}")
            lines.append(self._copy_line(part, result, "--exclude", keys))
        return NextStep(sentence, lines)

    def _clean(self) -> NextStep:
        """Of two splits with the same image, the earlier loses it: training, and not the test."""
        leaking = {leak.splits[0] for leak in self._report.split_leaks or ()}
        lines = []
        for part in self._parts:
            others = [*part.disjoint_from, *([part.path] if part.split in leaking else [])]
            flags = dataclasses.replace(part, disjoint_from=others).comparison()
            rejects = "--rejects", part.new_file("rejects.csv")
            if self._lists_targets:  # clean takes them from a database
                lines.append(self._copy_line(part, "db"))
                stored = Invocation(part.new_file("db"), label_db=part.new_file("db_labels"))
                lines.append(stored.rewrite("clean", "clean", *flags, *rejects))
            else:
                lines.append(part.rewrite("clean", "clean", *flags, *rejects))
        sentence = (
            "Write the dataset without its bad records, copies and leaks. Copies whose labels "
            "differ all go. The table of rejects says why each record went."
        )
        return NextStep(sentence, lines)

    def _drop_bad_boxes(self) -> NextStep:
        sentence = "Correct their annotations and convert again, or leave these records out:"
        return self._exclude(sentence, "no_bad_boxes", lambda part: self._rows("bad_boxes", part))

    def _drop_boxless(self) -> NextStep:
        if not self._report._classes():
            sentence = "Check the annotations that the list names, and convert again. See a record:"
            return NextStep(sentence, [self._call.inspect("--index", "0")])
        sentence = "They train as background. If they only lack annotations, leave them out:"
        return self._exclude(sentence, "with_boxes", lambda part: self._rows("no_boxes", part))

    def _drop_misfits(self) -> NextStep:
        misfits = self._found.misfit_masks
        if len(misfits) > _MOST_KEYS or len(misfits) == self._report.count:
            sentence = "Give each mask its image's size, and convert them together. See the shapes:"
            return NextStep(sentence, [self.listing("mask_sizes")])
        keys = " ".join(map(quote, keys_of(self._found.source, np.array(misfits))))
        sentence = "Draw these masks again, or leave the records out:"
        return self._exclude(sentence, "no_misfits", lambda _: f"printf '%s\\n' {keys}")

    def _resize(self) -> NextStep:
        _, height, width = map(str, self._report._usual_shape())
        sentence = "Give all the commonest size. --resize_mode crop or pad would keep proportions."
        return self._copy(sentence, "resized", "--resize_height", height, "--resize_width", width)

    def _recolour(self) -> NextStep:
        if self._report._usual_shape()[0] == 1:
            return self._copy("Make all gray:", "gray", "--gray")
        if self._report.formats.keys() & {"raw", "float"}:
            sentence = "Convert all the files with the same flags, or leave these records out:"
            return self._exclude(sentence, "alike", lambda part: self._rows("channels", part))
        sentence = "Set force_color in the data layer, or store all as pixels in colour:"
        return self._copy(sentence, "colour", "--raw")

    def _renumber(self) -> NextStep:
        table = self._call.new_file("numbers.txt")
        labels = f"{self._call.inspect('--list')} | cut -f2 | grep '[0-9]' | sort -nu"
        sentence = (
            f"Number the classes from 0, in their order. {table} gets the old and new numbers. "
            "Use that same file for the datasets that go with this one, so that they agree."
        )
        numbering = "{print $1, NR - 1}"
        if min(self._report.labels) == -1:
            sentence += " Records with the label -1, which usually means none, are left out."
            numbering = '{print $1, ($1 < 0 ? "-" : NR - 2)}'
        as_datums = ["--raw"] if self._report.dialects else []  # only a Datum can be relabelled
        copies = self._copy(sentence, "renumbered", "--relabel", table, *as_datums).commands
        return NextStep(sentence, [f"{labels} | awk {quote(numbering)} > {quote(table)}", *copies])

    def _renumber_by_name(self) -> NextStep:
        return self._copy("Give the classes the file's numbers:", "renamed", *self._call.naming)

    def _compare_keys(self) -> NextStep:
        sentence = "Convert images and labels together, with --label_db. See their keys in pairs:"
        return NextStep(sentence, [self._side_by_side("1")])

    def _side_by_side(self, columns: str) -> str:
        call = self._call
        if not call.label_db:
            return call.inspect("--list")
        both = call.inspect("--list"), command("inspect", "--list", as_argument(call.label_db))
        return " ".join(["paste", *(f"<({rows} | cut -f{columns})" for rows in both)])

    def _allow(self) -> NextStep:
        call, names = self._call, ",".join(dict.fromkeys(self._report.problem_names))
        checks = *call.comparison(), *call.pairing(), *call.naming
        sentence = "Mend the problems below, or name those that you accept. This accepts them all:"
        return NextStep(sentence, [call.inspect("--strict", "--allow", names, *checks)])

    def _look(self, topic: str) -> str:
        call = self._call
        if call.label_db and self._found.targets is None:  # they do not pair up
            is_of_masks = topic in ("blank_masks", "gray_level_masks")
            call = (
                Invocation(call.label_db)
                if is_of_masks
                else dataclasses.replace(call, label_db=None)
            )
        if topic in ("turned_boxes", "background_boxes", "blank_masks", "gray_level_masks"):
            sheet = "--sheet", call.new_file("sheet.png")
            return call.inspect(*sheet, *call.pairing(), *call.naming)
        if topic in ("channels_last", "several_labels"):
            return call.inspect("--index", "0")
        if topic in ("one_label", "non_finite_labels"):
            return call.inspect("--list")
        return call.inspect("--json", *call.pairing(), *call.naming)
