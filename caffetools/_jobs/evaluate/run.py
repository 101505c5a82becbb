"""Running the net over the dataset, and writing what was asked for."""

import contextlib
import os
from collections.abc import Sequence
from typing import BinaryIO

from caffetools._analysis.metrics.figures import Evaluation
from caffetools._analysis.metrics.mistakes import Mistake, Mistakes
from caffetools._base.outputs import Kind, Outputs, file_kind, is_stream
from caffetools._base.parallel import map_ordered
from caffetools._base.types import StrPath
from caffetools._formats.recognise import refuse_unused
from caffetools._formats.source import Source
from caffetools._formats.wrappers import Limited
from caffetools._jobs.evaluate.detections import RESULTS
from caffetools._jobs.evaluate.judge import AnyJudge
from caffetools._jobs.evaluate.mistakes import MISTAKES, write_mistakes
from caffetools._jobs.evaluate.opening import open_dataset
from caffetools._jobs.evaluate.options import EvaluateOptions
from caffetools._jobs.evaluate.predictor import Predictor
from caffetools._jobs.evaluate.truth import judge_for
from caffetools._jobs.job import job
from caffetools._loader.feeding.records import Run, runs_of
from caffetools._loader.targets import LabelDatabase
from caffetools._nets.model import Model
from caffetools._nets.runtime import check_gpu
from caffetools._report.commands import Invocation, as_argument, reading_flags
from caffetools._report.evaluation import MOST_EXHIBITS, Context, evaluation_page
from caffetools.errors import FormatError

_PAGE = file_kind("no page of evaluate", rb"<!DOCTYPE html>.*: caffetools evaluate</title>")


@job(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluation:
    """Measure a trained net on a labelled dataset, and list its mistakes."""
    refuse_unused(options, [options.source])
    if options.gpu:
        check_gpu()
    model = Model(options.model_def, options.pretrained_model)
    with contextlib.ExitStack() as cleanup:
        source = cleanup.enter_context(open_dataset(model, options))
        label_db = LabelDatabase(options.label_db, source) if options.label_db else None
        if label_db is not None:
            cleanup.enter_context(label_db.source)
        if options.limit:
            source = Limited(source, options.limit)
        outputs = cleanup.enter_context(_outputs(source, model, options))
        databases = [options.source] if source.codec.holds_values else []

        def opened(path: StrPath | None, kind: Kind) -> BinaryIO | None:
            return outputs.open(path, kind, outside=databases) if path else None

        table, page = opened(options.mistakes, MISTAKES), opened(options.html, _PAGE)
        results = opened(options.results, RESULTS)
        judge = judge_for(source, label_db, Predictor(model, source, options), results, options)
        shown = MOST_EXHIBITS[judge.predictor.output.task] if page else 0
        mistakes = Mistakes(None if table else shown)
        report = _measure(judge, mistakes, options)
        in_order = mistakes.in_order()
        if table:
            write_mistakes(table, in_order, judge.names)
        if page:
            exhibits = map(judge.exhibit, in_order[:shown])
            page.write(evaluation_page(report, _context(source, options), exhibits).encode())
        outputs.publish()
    return report


def _outputs(source: Source, model: Model, options: EvaluateOptions) -> Outputs:
    outputs = Outputs(*options.inputs, source.storage.files_like, overwrite=options.overwrite)
    if layer := model.net.data_layer:
        outputs.protect(layer.transform_param.mean_file, layer.annotated_data_param.label_map_file)
    return outputs


def _measure(judge: AnyJudge, mistakes: Mistakes, options: EvaluateOptions) -> Evaluation:
    source, predictor = judge.source, judge.predictor

    def examine(run: Run) -> tuple[int, object, Sequence[Mistake]]:
        return len(run.chunk), *judge.examine(run)

    count = 0
    runs = runs_of(source.chunks(), predictor.records_per_run)
    with map_ordered(examine, runs, jobs=options.jobs) as results:
        for size, findings, wrong in results:
            judge.add(findings)
            mistakes.add(wrong)
            count += size
            options.progress(count, source.free_size)
    report = judge.figures()
    report.blob, report.preprocessing = predictor.output.blob, predictor.describe()
    report.count, report.classes, report.mistakes = count, judge.classes, mistakes.count
    if not report._headlines():
        what = "box that is not difficult" if report.task == "detections" else "label that counts"
        raise FormatError(f"{source.name} has no {what}, so there is nothing to measure.")
    title, figure = report._headlines()[0]
    if options.expect_accuracy is not None and figure < options.expect_accuracy:
        report.failures.append(
            f"{title} is {figure:.6g}, below --expect_accuracy {options.expect_accuracy:g}."
        )
    return report


def _can_be_cleaned(source: Source, options: EvaluateOptions) -> bool:
    """clean reads neither a pipe a second time, nor a list of annotations or masks."""
    return not is_stream(options.source) and not source.storage.lists_target_files


def _context(source: Source, options: EvaluateOptions) -> Context:
    steps = []
    if options.mistakes and not is_stream(options.mistakes) and _can_be_cleaned(source, options):
        table = os.fspath(options.mistakes)
        label_db = os.fspath(options.label_db) if options.label_db else None
        dataset = Invocation(os.fspath(options.source), reading_flags(options), label_db=label_db)
        sentence = (
            f"To drop the records that are labelled wrongly, keep only their rows in {table}, "
            "and run:"
        )
        steps.append(
            (sentence, [dataset.rewrite("clean", "clean", "--exclude", as_argument(table))])
        )
    net = f"{options.model_def} with {options.pretrained_model}"
    return Context(source.name, net, options.expect_accuracy, steps)
