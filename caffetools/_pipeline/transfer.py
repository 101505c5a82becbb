"""Setting up the loop for the commands that take records from one dataset to another."""

from collections.abc import Sequence

from caffetools._base.types import Progress
from caffetools._formats.keys import NotingKeyOrder
from caffetools._formats.sink import Sink
from caffetools._formats.source import Source, Stores
from caffetools._pipeline.from_files import FileMaker
from caffetools._pipeline.from_records import RecordMaker
from caffetools._pipeline.inputs import warn_of_caveats
from caffetools._pipeline.loop import Changes, Workers, write_records
from caffetools._pipeline.making import Maker
from caffetools._pipeline.recoding import RecodeOptions, RecordRecipe
from caffetools._pipeline.targets import TargetRecipe


def maker_for(
    recipe: RecordRecipe,
    stores: Stores,
    targets: TargetRecipe | None,
    masks: TargetRecipe | None = None,
) -> Maker:
    as_values = stores == "values"
    records = RecordMaker(recipe if recipe.recodes else None, targets, masks, as_values)
    return Maker(FileMaker(recipe.of_file, targets, as_values), records)


def write_unchanged(
    source: Source, sinks: Sequence[Sink], *, jobs: int | None, progress: Progress
) -> None:
    """Stored records byte for byte, and image files as they are. A second sink takes targets."""
    stores, maker = sinks[0].stores, None
    warn_of_caveats(source, stores)
    if source.image_files is not None:
        recipe = RecordRecipe(RecodeOptions(), [source], stores)
        maker = maker_for(recipe, stores, TargetRecipe() if len(sinks) > 1 else None)
    changes, workers = Changes(maker=maker), Workers(jobs=jobs)
    write_records(NotingKeyOrder(source), sinks, changes, workers, progress=progress)
    for sink in sinks:
        sink.finish()
