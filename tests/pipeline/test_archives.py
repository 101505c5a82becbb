import contextlib
import gzip
import os
import pickle
import random
import shutil
import tarfile
import tracemalloc
import zipfile
from io import BytesIO
from pathlib import Path

import cv2
import pytest

import caffetools
from caffetools.errors import FormatError
from caffetools.io._archives.roots import is_archive, open_root
from caffetools.io._archives.tar import tar_members
from tests.pipeline.running import conversion, wait_for_checkpoint, write_long_list
from tests.support import picture, records, snapshot

KINDS = ("a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz", "stored.zip", "deflated.zip", "nested.tar")
FILES = {
    f"{folder}/{name}": cv2.imencode(".png", picture(len(folder + name), 4, 6))[1].tobytes()
    for folder in ("n01", "n02", "ü ber")
    for name in ("b.png", "a-1.png", "a/1.png", "long" * 30 + ".png")
}


def tar_of(files, mode="w", **settings):
    content = BytesIO()
    with tarfile.open(fileobj=content, mode=mode, **settings) as archive:
        for name, file in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(file, bytes):
                member.size = len(file)
            else:
                member.type, member.linkname = file
            archive.addfile(member, BytesIO(file) if isinstance(file, bytes) else None)
    return content.getvalue()


def pack(name, files=FILES):
    if name.endswith("zip"):
        with zipfile.ZipFile(name, "w", 8 if name.startswith("deflated") else 0) as archive:
            for path, file in files.items():
                archive.writestr(path, file)
    elif name.startswith("nested"):
        inner = {}
        for path, file in files.items():
            folder, _, rest = path.partition("/")
            inner.setdefault(f"./{folder}.tar", {})[rest] = file
        Path(name).write_bytes(tar_of({path: tar_of(own) for path, own in inner.items()}))
    else:
        Path(name).write_bytes(tar_of(files, "w:" + name.partition("tar")[2][1:]))
    return name


@pytest.fixture(autouse=True)
def unpacked():
    for name, file in FILES.items():
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        Path("images", name).write_bytes(file)
    names = sorted(FILES, key=lambda name: name[::-1])
    Path("list.txt").write_text("".join(f"{name} {n}\n" for n, name in enumerate(names)))


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_gives_what_its_folder_gives(convert, cli, kind):
    for root, to in (("images", "folder"), (pack(kind), "archive")):
        cli("make_list", root, f"{to}_lists")
        cli("copy", root, f"{to}_copy")
        convert("--shuffle", "--seed=1", "--shards=2", root=root, to=to)
    assert records("archive") == records("folder")
    assert records("archive_copy") == records("folder_copy")
    lists = [sorted(snapshot(f"{to}_lists").values()) for to in ("archive", "folder")]
    assert lists[0] == lists[1]
    dataset = pickle.loads(pickle.dumps(caffetools.Dataset(kind)))
    assert (dataset[5][0] == caffetools.Dataset("images")[5][0]).all()
    assert len(os.listdir()) == 9


def test_a_folder_inside_is_a_root_and_one_around_the_classes_is_no_class(convert, cli):
    junk = {"__MACOSX/set/n01/._b.png": b"", "set/n01/.hidden.png": b""}
    pack("a.zip", {f"set/{name}": file for name, file in FILES.items()} | junk)
    convert(to="folder")
    assert "that file is under a.zip/set" in convert(root="a.zip", status=1).err
    convert(root="a.zip/set")
    assert records("db") == records("folder")
    lists = cli("make_list", "--json", "a.zip", "lists")
    assert ([c["name"] for c in lists.json["classes"]], lists.err) == (["n01", "n02", "ü ber"], "")


def test_links_devices_and_paths_outside_are_never_followed(convert):
    png = FILES["n01/b.png"]
    members = {"ok.png": png, "../up.png": png, "/abs.png": png, "dev.png": (tarfile.CHRTYPE, "")}
    members |= {"soft.png": (tarfile.SYMTYPE, "images/n01/b.png"), "hard.png": (b"1", "ok.png")}
    names = [*members, "../images/n01/b.png"]
    Path("list.txt").write_text("".join(f"{name} 0\n" for name in names))
    done = convert("--json", root=pack("a.tar", members))
    assert (done.json["count"], done.err.count("never followed")) == (1, 3)
    with zipfile.ZipFile("a.zip", "w") as archive:
        link = zipfile.ZipInfo("soft.png")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, "ok.png")
    assert open_root("a.zip").find(b"soft.png") is None


def test_a_member_past_the_limit_is_refused_without_unpacking_it(convert):
    huge = tarfile.TarInfo("huge.png")
    huge.size = 1 << 40
    Path("a.tgz").write_bytes(gzip.compress(huge.tobuf()))
    assert "huge.png is larger than the limit" in convert(root="a.tgz", status=1).err
    content = bytearray(Path(pack("deflated.zip")).read_bytes())
    at = content.index(b"PK\x01\x02") + 24
    content[at : at + 4] = (1 << 31).to_bytes(4, "little")
    Path("a.zip").write_bytes(content)
    assert "n01/b.png: larger than the limit" in convert(root="a.zip").err


@pytest.mark.parametrize("kind", ["a.tar", "a.tar.gz", "stored.zip", "nested.tar"])
def test_a_truncated_archive_is_named_and_leaves_no_output(convert, kind):
    content = Path(pack(kind)).read_bytes()
    Path(kind).write_bytes(content[: len(content) // 2])
    error = convert(root=kind, status=1).err
    assert error.startswith(f"Error: {kind}")
    assert "truncated" in error
    assert sorted(os.listdir()) == sorted([kind, "images", "list.txt"])


@pytest.mark.parametrize("kind", ["a.tar.gz", "deflated.zip", "nested.tar"])
def test_damage_is_an_error_of_ours_and_a_checksum_lets_none_through(kind):
    content, chance = Path(pack(kind)).read_bytes(), random.Random(kind)
    for number in range(150):
        damaged = bytearray(content)
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        Path(path := f"{number}{kind}").write_bytes(damaged)
        with contextlib.suppress(FormatError):
            root = open_root(path)
            found = {name: root.read(name.encode()) for name in FILES}
            assert found == FILES or kind == "nested.tar"


@pytest.mark.parametrize("zip64", [False, True])
def test_no_flipped_bit_in_a_zips_directory_drops_or_renames_a_member(monkeypatch, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    names = [b"n01/a.png", b"n02/a.png"]
    content = Path(pack("stored.zip", {name.decode(): name for name in names})).read_bytes()
    for bit in range(8 * content.index(b"PK\x01\x02"), 8 * len(content)):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        Path(path := f"{bit}.zip").write_bytes(damaged)
        with contextlib.suppress(FormatError):
            root = open_root(path)
            assert [name for name, _ in root.members()] == names
            assert [root.read(name) for name in names] == names


def test_a_relabelled_member_of_a_zip_is_named(cli):
    content = Path(pack("stored.zip")).read_bytes()
    Path("a.zip").write_bytes(b"n03/b.png".join(content.rsplit(b"n02/b.png", 1)))
    error = cli("inspect", "a.zip", status=1).err
    assert "lists 'n03/b.png', but that member is named 'n02/b.png'" in error


def long_name_header(size):
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, size
    return header.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_of_chained_long_names_the_last_counts(cli, compress):
    chain = (long_name_header(10) + b"n01/b.png".ljust(512, b"\0")) * 2000
    Path("a.tar").write_bytes(compress(chain + tar_of({"short": FILES["n01/b.png"]})))
    assert cli("inspect", "--list", "--json", "a.tar").json["key"].endswith("n01/b.png")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, tarfile.REGTYPE])
def test_a_header_that_claims_8_gb_is_refused(cli, compress, kind):
    header = tarfile.TarInfo("a.png")
    header.type, header.size = kind, (8 << 30) - 1
    Path("a.tar").write_bytes(compress(header.tobuf(tarfile.GNU_FORMAT) + tar_of(FILES)))
    tracemalloc.start()
    try:
        assert cli("inspect", "a.tar", status=1).err.startswith("Error: a.tar")
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_the_members_are_those_that_tarfile_finds(form):
    chance = random.Random(form)
    files = {
        "/".join("".join(chance.choices("aé b", k=chance.randint(1, 20))) for _ in range(4)): (
            chance.randbytes(chance.choice((0, 1, 511, 512, 513, 2000)))
        )
        for _ in range(100)
    }
    content = tar_of(files | {"link": (tarfile.SYMTYPE, "x" * 99), "d": (b"5", "")}, format=form)
    with tarfile.open(fileobj=BytesIO(content)) as archive:
        expected = [(m.name.encode(), m.offset_data, m.size, m.isreg()) for m in archive][:-1]
    assert list(tar_members(lambda at, count: content[at : at + count], "a.tar")) == expected


def test_zip64_and_the_last_of_two_members_of_one_name(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 50)
    root = open_root(pack("deflated.zip", FILES | {"./n01/b.png": b"newer"}))
    assert {name: root.read(name.encode()) for name in FILES} == FILES | {"n01/b.png": b"newer"}
    assert len(list(root.members())) == len(FILES)
    assert not any(map(is_archive, ("images", "list.txt", "absent/x", "images/n01/b.png")))


@pytest.mark.parametrize("root", ["images", "a.tar", "stored.zip"])
def test_a_finished_shard_notices_a_changed_image(convert, root):
    def put(files):
        Path("images/n01/b.png").write_bytes(files["n01/b.png"])
        return root == "images" or pack(root, files)

    put(FILES)
    convert("--shards=3", root=root)
    convert("--shard=0/1", root=root, to="part")
    assert "converted again" not in convert("--shards=3", root=root).err
    put(FILES | {"n01/b.png": FILES["n01/a/1.png"]})
    error = convert("--shard=0/1", "--resume", root=root, to="part", status=1).err
    assert "part is finished, but files have another size or date" in error
    warnings = convert("--shards=3", root=root).err
    assert warnings.count("converted again") == (3 if root == "a.tar" else 1)
    convert(to="fresh")
    assert records("db") == records("fresh")


def test_a_run_from_an_archive_is_resumed(convert):
    write_long_list()
    pack("a.tar.gz", {f"{n}.png": file for n, file in enumerate(FILES.values())})
    shutil.rmtree("images")
    os.rename("a.tar.gz", "images")
    with conversion() as process:
        wait_for_checkpoint(process)
        process.kill()
    assert Path(".db.partial/checkpoint").exists()
    convert("--resume")
    convert(to="fresh")
    assert records("db") == records("fresh")


def test_the_list_may_be_inside_the_archive_too(convert, cli):
    convert(to="folder")
    pack("a.zip", FILES | {"lists/all.txt": Path("list.txt").read_bytes()})
    cli("convert_imageset", "a.zip", "a.zip/lists/all.txt", "db")
    assert records("db") == records("folder")
    error = cli("convert_imageset", "a.zip", "a.zip/absent.txt", "other", status=1).err
    assert "a.zip/absent.txt: no such file" in error
    assert "a file inside an archive" in cli("inspect", "a.zip/lists/all.txt", status=1).err


def test_a_database_named_like_another_format_gets_a_warning(convert):
    assert "out.tar will be a database, despite its extension" in convert(to="out.tar").err


@pytest.mark.parametrize("root", ["images", "a.zip"])
def test_accents_match_however_they_are_stored(convert, root):
    pack("a.zip")
    Path("list.txt").write_text("u\u0308 ber/b.png 0\n", "utf-8")
    convert(root=root)
    assert records("db")[0][0] == "00000000_u\u0308 ber/b.png".encode()


def test_members_behind_an_end_mark_are_never_lost_in_silence():
    first, second = tar_of({"a/1.png": b"one"}), tar_of({"a/2.png": b"two"})
    for name, content in (
        ("joined.tar", first + second),
        ("joined.tar.gz", gzip.compress(first) + gzip.compress(second)),
        ("outer.tar", tar_of({"inner.tar": first + second})),
    ):
        Path(name).write_bytes(content)
        with pytest.raises(FormatError, match=r"end mark after its member a/1\.png, but more"):
            open_root(name)
    Path("padded.tar").write_bytes(first + b"a signature" * 100)
    assert open_root("padded.tar").read(b"a/1.png") == b"one"


def test_a_hole_in_an_unfinished_download_is_named(cli):
    Path("holed.tar").write_bytes(tar_of(FILES) + bytes(2 << 20) + tar_of(FILES))
    assert "An unfinished download" in cli("make_list", "holed.tar", "lists").err


@pytest.mark.parametrize(("size", "kept"), [(100, 30), (100, 50), (3000, 57)])
def test_a_zeroed_end_is_told_from_padding(caplog, size, kept):
    content = tar_of({f"a/{n}.png": b"x" * (size + 512 * (n < 9)) for n in range(80)})
    cut = content.index(b"a/%d.png" % kept) - size // 3000 * 1024
    Path("zeroed.tar").write_bytes(content[:cut].ljust(len(content), b"\0"))
    Path("blocked.tar").write_bytes(content + bytes(-len(content) % (1 << 19)))
    Path("concatenated.tar").write_bytes(content + bytes(10240))
    for name in ("blocked.tar", "concatenated.tar", "zeroed.tar"):
        open_root(name)
    assert [message.split()[0] for message in caplog.messages] == ["zeroed.tar"]
