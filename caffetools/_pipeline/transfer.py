"""Setting up the loop for the commands that take records from one dataset to another."""

from collections.abc import Sequence

from caffetools._analysis.targets import check_pairing
from caffetools._base.types import Progress
from caffetools._base.wording import log
from caffetools._formats.keys import NotingKeyOrder
from caffetools._formats.pairs import Paired
from caffetools._formats.sink import Sink
from caffetools._formats.source import Source, Stores
from caffetools._pipeline.from_files import FileMaker
from caffetools._pipeline.from_records import RecordMaker
from caffetools._pipeline.loop import Changes, Workers, write_records
from caffetools._pipeline.making import Maker
from caffetools._pipeline.recoding import RecodeOptions, RecordRecipe
from caffetools._pipeline.targets import TargetRecipe
from caffetools.errors import FormatError


def paired(images: Source, targets: Source) -> Paired:
    """Images with a database of their targets, which must have as many records."""
    if targets.image_files is not None:
        raise FormatError(
            f"--label_db is a database, but {targets.name} gives image files. A list of "
            "`image mask` lines pairs files."
        )
    check_pairing(images, targets)
    return Paired(images, targets)


def maker_for(
    recipe: RecordRecipe,
    stores: Stores,
    targets: TargetRecipe | None,
    masks: TargetRecipe | None = None,
) -> Maker:
    as_values = stores == "values"
    records = RecordMaker(recipe if recipe.recodes else None, targets, masks, as_values)
    return Maker(FileMaker(recipe.of_file, targets, as_values), records)


def warn_of_caveats(source: Source, stores: Stores) -> None:
    for caveat in source.storage.caveats(stores):
        log.warning("%s", caveat)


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
