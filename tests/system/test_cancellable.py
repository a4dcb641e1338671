import os
import subprocess
import sys

import pytest

from foundry.system.process import cancellable, pids
from tests.support.waiting import wait_until


def test_much_input_and_output_pass_through_a_slow_helper():
    data = os.urandom(1_000_000)
    done = cancellable.run(("sh", "-c", "sleep 0.2; cat; echo no >&2; exit 3"), data, os.environ, ())
    assert (done.returncode, done.stdout == data, done.stderr) == (3, True, b"no\n")


def test_a_helper_need_not_read_its_input():
    assert cancellable.run(("true",), bytes(1_000_000), os.environ, ()).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only the watcher ends it")
def test_a_helper_that_has_no_watcher_yet_ends_with_its_owner(tmp_path):
    script = (
        "import os; from foundry.system.process import cancellable; cancellable._TICK_S = 1000; "
        "helper = 'read _; sleep 100 & echo $! > pid; kill -9 $PPID; wait'; "
        "cancellable.run(('sh', '-c', helper), b'', os.environ, ())"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    wait_until(lambda: not pids.identity(int((tmp_path / "pid").read_text())))
