"""A folder or an archive of images as a dataset, in whichever layout it has."""

import os

from caffetools._formats.images import FileSource, file_source
from caffetools._formats.lists.class_folders import ClassFolders
from caffetools._formats.lists.file_tree import FileTree
from caffetools._formats.lists.folder_dataset import FolderDataset
from caffetools._formats.source import Reading


def open_folder(path: str, reading: Reading) -> FileSource:
    dataset = read_classes(FileTree(path, reading.list_encoding), reading)
    if split := reading.choose_split(path, dataset.splits):
        dataset = dataset.only(split)
    names = {label: os.fsencode(n).decode(errors="replace") for label, n in dataset.names.items()}
    source = file_source(dataset.entries, "folder", reading.names_by_label or names or None)
    source.splits, source.split = dataset.splits, split
    return source


def read_classes(tree: FileTree, reading: Reading) -> FolderDataset:
    dataset = ClassFolders(tree, reading.class_names).read()
    dataset.leave_out("without an image's extension", tree.others)
    for cause, paths in tree.left_out.items():
        dataset.leave_out(cause, paths)
    return dataset
