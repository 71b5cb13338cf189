"""The images in a shard: a WebDataset tar, a zip, or a Parquet file. They are streamed, and never unpacked."""

import itertools
import os
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

from gpuseg.io.formats import IMAGE_SUFFIXES
from gpuseg.io.storage import open_for_reading

SHARD_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip", ".parquet")
LARGEST_MEMBER = 2**31  # bytes; a zip may state any size for a few bytes of its own
_KEY_COLUMNS, _IMAGE_COLUMNS = ("__key__", "key"), ("image", "img", "jpg", "png")
_ROWS_AT_ONCE = 64
_NO_MEMBER = "is missing, is over 2 GB, or lies apart from its siblings in a compressed tar"
_DERIVED = re.compile(r"\D.*\.")  # an ending such as depth.png


class Sample(NamedTuple):
    key: str
    #: The image's member, as a path within the shard.
    name: str
    data: bytes
    layers: dict[str, bytes]
    #: Why it cannot be read, if that is known already.
    error: str = ""


class Member(NamedTuple):
    key: str
    ending: str  # all that follows the key's dot
    data: bytes | None  # None if it is too large


def samples_in(shard: str, image: str | None, layers: Mapping[str, str], passed_over: Counter[str]) -> Iterator[Sample]:
    """`image` and `layers` name the members' endings, or the columns. All other members are counted by their kind."""
    keys: set[str] = set()
    with open_for_reading(shard) as file:
        is_table = shard.lower().endswith(".parquet")
        samples = (
            _rows(file, image, layers, passed_over) if is_table else _archived(shard, file, image, layers, passed_over)
        )
        for number, sample in enumerate(samples):
            # Far apart, cat.0.jpg and cat.1.jpg would both be "cat", and a table may name two rows alike.
            key = next(key for key in (sample.key, sample.name, f"{sample.name}#{number}") if key not in keys)
            keys.add(key)
            yield sample._replace(key=key)


def _archived(
    shard: str, file: BinaryIO, image: str | None, layers: Mapping[str, str], passed_over: Counter[str]
) -> Iterator[Sample]:
    named = {ending.lower() for ending in (*layers.values(), image or "")}

    def is_wanted(name: str) -> bool:
        _, ending = split_name(name)
        is_litter = os.path.basename(name).startswith(".") or name.startswith("__MACOSX/")
        is_image = name.lower().endswith(f".{image.lower()}" if image else IMAGE_SUFFIXES)
        if wanted := not is_litter and bool(ending) and (is_image or ending.lower() in named):
            return wanted
        passed_over["system litter" if is_litter else os.path.splitext(name)[1].lower() or "no ending"] += 1
        return False

    if shard.lower().endswith(".zip"):
        members = _zip_members(file, is_wanted)
    else:  # going back in a compressed tar would unpack it again each time
        members = tar_members(file, is_wanted, by_key=bool(layers) and shard.lower().endswith(".tar"))
    for key, siblings in itertools.groupby(members, lambda member: member.key):
        yield from _samples(key, list(siblings), layers, passed_over)


def split_name(name: str) -> tuple[str, str]:
    """WebDataset's key, which is the path up to the first dot of the name, and the rest."""
    dot = name.find(".", name.rfind("/") + 1)
    return (name, "") if dot < 0 else (name[:dot], name[dot + 1 :])


def _samples(
    key: str, siblings: list[Member], layers: Mapping[str, str], passed_over: Counter[str]
) -> Iterator[Sample]:
    """Beside `1.jpg`, `1.depth.png` is no image to segment, but `1.5.jpg` is. Images of equal standing keep their whole
    names as keys.
    """
    by_ending = {member.ending.lower(): member.data for member in siblings}
    given = {layer: by_ending.get(ending.lower()) for layer, ending in layers.items()}
    taken = [ending.lower() for ending in layers.values()]
    candidates = [member for member in siblings if member.ending.lower() not in taken]
    images = [member for member in candidates if not _DERIVED.match(member.ending)] or candidates
    if len(images) < len(candidates):
        passed_over.update(f".{member.ending.lower()}" for member in candidates if _DERIVED.match(member.ending))
    for _, ending, data in images:
        name = f"{key}.{ending}"
        yield _sample(key if len(images) == 1 else name, name, data, given, layers, _NO_MEMBER)


def _sample(
    key: str, name: str, data: bytes | None, given: dict[str, Any], layers: Mapping[str, str], why: str
) -> Sample:
    if data is None:
        return Sample(key, name, b"", {}, f"its image {why}")
    for layer, found in given.items():
        if found is None:
            return Sample(key, name, b"", {}, f"it has no {layer}: its {layers[layer]} {why}")
    return Sample(key, name, data, given)


def tar_members(file: BinaryIO, is_wanted: Callable[[str], bool], by_key: bool = False) -> Iterator[Member]:
    """With `by_key`, all the headers are read first, so that siblings come together wherever they lie."""
    with tarfile.open(fileobj=file, mode="r:*") as archive:
        stream: Any = archive.fileobj
        places = _tar_places(archive, is_wanted)
        for name, start, size in _siblings_together(places, lambda place: place[0]) if by_key else places:
            data = None
            if size < LARGEST_MEMBER:
                stream.seek(start)
                if len(data := stream.read(size)) < size:
                    raise EOFError(f"it ends within {name}")
            yield Member(*split_name(name), data)
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes a damaged header for the end
            raise EOFError("it breaks off before its end")


def _tar_places(archive: tarfile.TarFile, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, int, int]]:
    """Each wanted member's name, and the start and the size of its bytes."""
    places: dict[str, tuple[int, int]] = {}  # for hard links, with which tar stores a file's second name
    while entry := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]
        if not entry.isdir() and is_wanted(entry.name):
            own = (entry.offset_data, entry.size) if entry.isfile() else None
            places[entry.name] = own or places.get(entry.linkname) or (0, LARGEST_MEMBER)
            yield entry.name, *places[entry.name]


def _siblings_together(entries: Iterable[Any], name_of: Callable[[Any], str]) -> Iterator[Any]:
    """Each key's entries come where its first one is."""
    by_key: dict[str, list[Any]] = {}
    for entry in entries:
        by_key.setdefault(split_name(name_of(entry))[0], []).append(entry)
    return itertools.chain.from_iterable(by_key.values())


def _zip_members(file: BinaryIO, is_wanted: Callable[[str], bool]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        wanted = (entry for entry in archive.infolist() if not entry.is_dir() and is_wanted(entry.filename))
        for entry in _siblings_together(wanted, lambda entry: entry.filename):
            yield Member(*split_name(entry.filename), archive.read(entry) if entry.file_size < LARGEST_MEMBER else None)


def parquet() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ImportError("Parquet needs the arrow extra: pip install 'gpuseg[arrow]'") from None
    return pyarrow.parquet


def _rows(file: BinaryIO, image: str | None, layers: Mapping[str, str], passed_over: Counter[str]) -> Iterator[Sample]:
    """An image is a cell of bytes, or a pair of `bytes` and `path`, as Hugging Face stores it."""
    table = parquet().ParquetFile(file, pre_buffer=False, buffer_size=2**20)
    names = table.schema_arrow.names
    image = _image_column(table.schema_arrow, image, layers.values())
    key_column = next((name for name in _KEY_COLUMNS if name in names), None)
    used = list(dict.fromkeys(filter(None, [image, key_column, *layers.values()])))
    passed_over.update({f"cells of {name}": table.metadata.num_rows for name in names if name not in used})
    batches = table.iter_batches(_ROWS_AT_ONCE, columns=used, use_threads=False)
    for number, row in enumerate(itertools.chain.from_iterable(batch.to_pylist() for batch in batches)):
        cells = {name: cell["bytes"] if isinstance(cell, dict) else cell for name, cell in row.items()}
        path = row[image].get("path") if isinstance(row[image], dict) else None
        key = str(row[key_column] if key_column else path or number)
        given = {layer: cells[column] for layer, column in layers.items()}
        yield _sample(key, key, cells[image], given, layers, "holds no bytes")


def _image_column(schema: Any, asked: str | None, of_layers: Iterable[str]) -> str:
    def holds_bytes(kind: Any) -> bool:
        return "binary" in str(kind) and not str(kind).startswith(("list", "large_list"))

    found = [field.name for field in schema if holds_bytes(field.type)]
    for name in filter(None, [asked, *of_layers]):
        if name not in found:
            raise ValueError(f"it has no column of bytes named {name}; those that it has are {found}")
    found = [name for name in found if name not in of_layers]
    if chosen := asked or (found[0] if len(found) == 1 else next(filter(found.__contains__, _IMAGE_COLUMNS), None)):
        return chosen
    raise ValueError(f"name its column of images with member=NAME; those that hold bytes are {found}")
