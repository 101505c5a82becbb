"""All that a release offered is still there. Additions are free."""

import contextlib
import json

import pytest

from tests.released import files, surface

PINNED = {
    release: json.loads((files.FOLDER / release / "surface.json").read_text())
    for release in files.RELEASES
}
# In 0.2.0 these took any arguments, and always raised an error.
NEVER_WORKED = {
    f"caffetools.pycaffe.{kind}().{method}"
    for kind in ("Net", "Classifier")
    for method in ("backward", "forward_backward_all")
}


def each(part):
    """Every release, with each name in this part of its surface."""
    return [(release, name) for release in PINNED for name in PINNED[release].get(part, ())]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folders = {release: tmp_path_factory.mktemp("release") for release in files.RELEASES}
    for release, folder in folders.items():
        with contextlib.chdir(folder):
            files.unpack(release)
    return folders


@pytest.fixture
def released_files(in_scratch_folder, unpacked, release, monkeypatch):
    """One folder serves all these tests, since each command has outputs of its own."""
    monkeypatch.chdir(unpacked[release])


def test_public_names_remain(release, released_files):
    assert set(PINNED[release]["names"]) - set(surface.public_names()) == set()


def test_calls_keep_their_meaning(release, released_files):
    def positional(parameters):
        return [p for p in parameters if "POSITIONAL" in p.split()[0]]

    def accepts(now, before):
        """A required parameter may gain a default, and a keyword may gain a position."""
        widened = before.replace("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD")
        return bool({before, widened} & {now, now.partition("=")[0]})

    today = surface.signatures()
    for name, before in PINNED[release]["signatures"].items():
        now = today[name]
        if release == "0.2.0" and name in NEVER_WORKED:
            continue
        for old in before:
            assert any(accepts(new, old) for new in now), f"{name} lost {old}"
        assert all(map(accepts, positional(now), positional(before))), f"{name} changed its order"
        for new in now:
            is_optional = "=" in new or new.startswith("VAR")
            assert is_optional or new in before, f"{name} now needs {new}"


@pytest.mark.parametrize(("release", "command"), each("commands"))
def test_arguments_and_flags_remain(release, command):
    before, now = PINNED[release]["commands"][command], surface.commands()[command]
    assert before.keys() - now.keys() == set()
    for name, new in now.items():
        old = before.get(name, {})
        assert old.get("required") or not new.get("required"), f"{name} is now required"
        if not old:
            continue
        assert new.get("switch") == old.get("switch"), name
        assert new["nargs"] in (old["nargs"], -1), name
        assert new.get("multiple") or not old.get("multiple"), name
        # Choices and defaults may be left to the code behind Click.
        if "choices" in new:
            assert set(old.get("choices", ())) <= set(new["choices"]), name
        if "default" in new and "default" in old:
            assert new["default"] == old["default"], name


@pytest.mark.parametrize(("release", "command"), each("json"))
def test_json_fields_remain(run, release, command):
    now = surface.json_fields(run(command, surface.JSON_COMMANDS[command]).out)
    # A field that was null may gain a value.
    now += [f"{field.rpartition(': ')[0]}: NoneType" for field in now]
    assert set(PINNED[release]["json"][command]) - set(now) == set()


@pytest.mark.parametrize(("release", "function"), each("reports"))
def test_report_attributes_remain(released_files, release, function):
    now = surface.report_attributes(function)
    assert set(PINNED[release]["reports"][function]) - set(now) == set()


def test_executables_remain():
    assert {name for _, name in each("executables")} - set(surface.executables()) == set()


def test_every_released_command_has_its_json_pinned(release):
    commands = PINNED[release]["commands"].keys() - {"caffetools"}
    assert {line.split()[0] for line in PINNED[release]["json"]} == commands
