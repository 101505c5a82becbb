from pathlib import Path
from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.make_caffe_root.run import CaffeRootOptions, make_caffe_root
from caffetools._jobs.make_caffe_root.scripts import in_front_of


@command_of(CaffeRootOptions, "DIR", "caffetools make_caffe_root caffe")
def command(console: Console, flags: dict[str, Any]) -> None:
    """Lay out a built Caffe's folders, for scripts that expect them.

    DIR gets build/tools, build/examples and python/caffe, all leading to caffetools. It may be an
    unbuilt checkout of Caffe. No file is replaced that this command did not make. It prints the
    variables that Python scripts need, in a form for the shell's eval.
    """
    report = make_caffe_root(**flags)
    lines = [
        f"export PATH={in_front_of('PATH', Path(report.path))}",
        f"export PYTHONPATH={in_front_of('PYTHONPATH', Path(report.pythonpath))}",
    ]
    if not console.quiet:
        lines.append(
            f"# Wrote {counted(len(report.written), 'file')}. Export the above to use them."
        )
    console.result(report, lines)
