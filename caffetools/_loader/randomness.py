"""The sequence from which a Loader's transform draws in each epoch."""

import copy

from caffetools._transforms.recipe import Recipe, Stream, draw_words

_FOR_TRANSFORM = 1  # the order has 0
_WORDS_AT_ONCE = 1 << 20
_MOST_SKIPPED_WORDS = 1 << 33  # under a minute's work


class EpochStreams:
    """One sequence runs through all epochs, as in Caffe.

    An abandoned epoch has drawn ahead by an amount that depends on `jobs`, so the next one starts
    a new sequence, unless it is sought.
    """

    def __init__(self, recipe: Recipe | None, seed: int | None, part: int, records: int) -> None:
        self._recipe, self._part = recipe, part
        self._seed = seed if not recipe or recipe._seed is None else recipe._seed
        self._words_an_epoch = records * recipe._words_per_record if recipe else 0
        self._next: tuple[int, Stream] | None = None  # an epoch, and its stream
        self._mark: tuple[int, Stream] | None = None  # the unbroken sequence at an epoch's start

    def begin(self, epoch: int) -> Stream:
        waiting, self._next = self._next, None
        return waiting[1] if waiting and waiting[0] == epoch else self._new(epoch)

    def finish(self, epoch: int, stream: Stream) -> None:
        self._next = self._next or (epoch + 1, stream)

    def seek(self, epoch: int) -> None:
        """Have `epoch` draw what it would after that many whole epochs."""
        if self._seed is None or epoch * self._words_an_epoch > _MOST_SKIPPED_WORDS:
            self._next = None
            return
        if not self._mark or self._mark[0] > epoch:
            self._mark = 0, self._new(0)
        start, stream = self._mark
        words = (epoch - start) * self._words_an_epoch
        for done in range(0, words, _WORDS_AT_ONCE):
            draw_words(stream, min(_WORDS_AT_ONCE, words - done))
        self._mark, self._next = (epoch, stream), (epoch, copy.deepcopy(stream))

    def _new(self, epoch: int) -> Stream:
        if not self._recipe:
            return Stream(0)  # nothing draws from it
        if epoch == self._part == 0:
            return self._recipe._new_stream(self._seed)
        key = [_FOR_TRANSFORM, epoch, self._part]
        return Stream(None if self._seed is None else [self._seed, *key])
