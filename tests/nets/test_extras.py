import json

import pytest

from caffetools import CaffeToolsError
from caffetools._base.extras import require


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        ({"url": "file:///my%20code", "dir_info": {}}, "pip install '/my code[gpu]'"),
        ({"url": "file:///code", "dir_info": {"editable": True}}, "pip install -e '/code[gpu]'"),
        (
            {"url": "ssh://example.org/c", "vcs_info": {"vcs": "git", "commit_id": "1a"}},
            "pip install 'caffetools[gpu] @ git+ssh://example.org/c@1a'",
        ),
        (
            {"url": "file:///code", "vcs_info": {"vcs": "git", "commit_id": "1a"}},
            "pip install 'caffetools[gpu] @ git+file://localhost/code@1a'",
        ),
    ],
)
def test_a_missing_extra_names_the_command_for_this_copy(origin, command, tmp_path, monkeypatch):
    record = tmp_path / "caffetools-0.dist-info"
    record.mkdir()
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CaffeToolsError) as raised:
        require("not_installed", "gpu")
    assert str(raised.value) == f"This needs not_installed, from the extra 'gpu'. Run: {command}"
