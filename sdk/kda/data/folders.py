"""Class folders, with or without split folders above them."""

from collections.abc import Callable
from pathlib import Path

from kda.data.archives import is_zip
from kda.data.known import KNEEKL
from kda.data.labels import Labels
from kda.data.listing import NO_GRADE, Entry, Listing, Problem
from kda.data.sets import Split
from kda.data.words import means_ungraded, split_named
from kda.files import is_folder
from kda.reading import looks_like_image, walk
from kda.reading.folders import is_litter

# KneeKL's test knees a second time, cropped by its author's detector.
_KNEEKL_EXTRA = "auto_test"

_IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".dicom"})


def is_image(path: Path) -> bool:
    """Whether `path` is meant as an image. A damaged one counts, so that it gets reported."""
    return path.suffix.lower() in _IMAGE_SUFFIXES or _starts_as_image(path)


def _starts_as_image(path: Path) -> bool:
    return path.name.upper() != "DICOMDIR" and looks_like_image(path)


def children(folder: Path) -> list[Path]:
    """What a folder holds, in order, without hidden items and system folders."""
    return sorted(path for path in folder.iterdir() if not is_litter(path.name))


def subfolders(folder: Path) -> list[Path]:
    """The folders among `children`."""
    return [path for path in children(folder) if is_folder(path)]


def images_under(folder: Path) -> list[Path]:
    """Every image at any depth below `folder`."""
    return [path for path in walk([folder]) if is_image(path)]


def folders_of_images(folder: Path) -> list[Path]:
    """The subfolders that hold an image, at any depth."""
    return [path for path in subfolders(folder) if any(map(is_image, walk([path])))]


def read_ungraded(folder: Path, split: Split | None = None) -> list[Entry]:
    """The images below `folder`, found by content.

    A folder that holds a `train` folder brings its own split.
    """
    parts = {inner.name: split_named(inner.name) for inner in subfolders(folder)}
    if split or "train" not in parts.values():
        parts = {}
    return [
        Entry(path, NO_GRADE, parts.get(path.relative_to(folder).parts[0], split))
        for path in walk([folder])
        if _starts_as_image(path)
    ]


def has_class_folders(root: Path, labels: Labels) -> bool:
    """Whether `root`, or a split folder in it, holds class folders."""
    if labels.classes:
        return any(labels.is_named(path.name) for path in _class_folders(root, subfolders))
    folders = _class_folders(root, folders_of_images)
    return len(labels.taken_from(path.name for path in folders).classes) > 1 and not (
        _hold_one_set_each(folders)
    )


def _class_folders(root: Path, within: Callable[[Path], list[Path]]) -> list[Path]:
    found = [
        path
        for folder in within(root)
        for path in (within(folder) if split_named(folder.name) else [folder])
    ]
    return [path for path in found if not means_ungraded(path.name)]


def _hold_one_set_each(folders: list[Path]) -> bool:
    """Whether the folders all have the same subfolders, as two domains of one task do."""
    first, *others = ({path.name for path in folders_of_images(folder)} for folder in folders)
    return len(first) > 1 and all(names == first for names in others)


def read_folders(root: Path, labels: Labels) -> Listing:
    """List the images in the class folders of `root`, at any depth within each."""
    names = [path.name for path in _class_folders(root, folders_of_images)]
    listing = Listing(root, labels.taken_from(names))
    if cause := labels.ambiguity(names):
        listing.errors.append(Problem("layout", f"In {root}, {cause}."))
    inside = subfolders(root)
    parts = {folder: split for folder in inside if (split := split_named(folder.name))}
    for folder in root, *parts:
        _note_zips(folder, listing)
    if not parts:
        _read_classes(listing, root, None)
        return listing
    for folder, split in parts.items():
        _read_classes(listing, folder, split)
    is_kneekl = KNEEKL.count(listing.entries) == len(listing.entries)
    for folder in inside:
        if folder in parts or (is_kneekl and folder.name == _KNEEKL_EXTRA):
            continue
        if means_ungraded(folder.name):
            listing.ungraded += read_ungraded(folder)
        elif images := images_under(folder):
            message = (
                f"The folder {folder} lies beside split folders but is not train, val or test; "
                "move its images into one of them, or out of the set."
            )
            listing.errors.append(Problem("layout", message, tuple(images)))
    _note_loose_images(root, listing.warnings)
    return listing


def _read_classes(listing: Listing, parent: Path, split: Split | None) -> None:
    for folder in subfolders(parent):
        if means_ungraded(folder.name) and not listing.labels.is_named(folder.name):
            listing.ungraded += read_ungraded(folder, split)
            continue
        files = list(walk([folder]))
        images = tuple(filter(is_image, files))
        try:
            grade = listing.labels.parse(folder.name)
        except ValueError as cause:
            if images:
                message = f"The folder {folder} holds images, but {cause}."
                listing.errors.append(Problem("missing-grade", message, images))
            continue
        broken = dict.fromkeys(path for path in files if not path.is_file())
        for path in broken:
            message = f"{path} is a broken link or a closed folder; restore it, or remove it."
            listing.errors.append(Problem("missing-file", message, (path,)))
        listing.entries += [Entry(path, grade, split) for path in images if path not in broken]
        if not images:
            message = f"The class folder {folder} holds no images; add some, or remove the folder."
            listing.errors.append(Problem("layout", message))
        elif others := tuple(sorted(set(files).difference(images, broken))):
            message = f"Left out of {folder}: {len(others):,} file(s) in no known image format."
            listing.warnings.append(Problem("unreadable", message, others))
    # An image filed under a split was meant to be used; one at the top may be a cover picture.
    _note_loose_images(parent, listing.errors if split else listing.warnings)


def _note_zips(folder: Path, listing: Listing) -> None:
    for path in filter(is_zip, children(folder)):
        named = split_named(path.stem) or listing.labels.is_named(path.stem)
        if named and not path.with_suffix("").is_dir():
            message = f"{path} is left out; unpack it, like the rest of the set."
            listing.warnings.append(Problem("layout", message))


def _note_loose_images(folder: Path, problems: list[Problem]) -> None:
    loose = [path for path in children(folder) if path.is_file() and is_image(path)]
    if loose:
        message = (
            f"{len(loose):,} image(s) directly in {folder} have no grade; "
            "move them into class folders, or out of the set."
        )
        problems.append(Problem("missing-grade", message, tuple(loose)))
