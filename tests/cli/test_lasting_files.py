"""What Kiln writes survives a kill, a full disk and a second writer."""

import fcntl
import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

BUILD = ["--shape=image=4x1x20x20", "--backend=cpu"]
INT8 = ["--precision=int8", "--calibration-data=in.npz"]
WRITERS = {
    "plan": ["build", *BUILD, "-o", "kept"],
    "outputs": ["run", "--inputs=in.npz", "--outputs=kept"],
    "timing cache": ["inspect", *BUILD, "--timing-cache=kept"],
    "calibration cache": ["inspect", *BUILD, *INT8, "--calibration-cache=kept"],
}
#: Each kind of cache takes it for a damaged one.
OLD = {"timing cache": "KLNT", "calibration cache": "TRT-8601-Old\ndamaged"}


@pytest.fixture(params=WRITERS)
def write(request, kiln, digits, pictures):
    """Runs a command that replaces the file "kept"."""
    np.savez("in.npz", image=pictures)
    Path("kept").write_text(OLD.get(request.param, "old"))
    command = [kiln.path, *WRITERS[request.param], digits]
    return lambda **options: subprocess.run(command, capture_output=True, text=True, **options)


def room_for_20_bytes(on_overflow):
    def limit():
        signal.signal(signal.SIGXFSZ, on_overflow)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    return limit


def test_full_disk_leaves_the_old_file_and_nothing_else(write):
    old = Path("kept").read_bytes()
    done = write(preexec_fn=room_for_20_bytes(signal.SIG_IGN))
    assert done.returncode == 1 and "cannot write 'kept'" in done.stderr
    assert sorted(os.listdir()) == ["in.npz", "kept"] and Path("kept").read_bytes() == old


def test_kill_in_the_middle_of_a_write_leaves_the_old_file_and_a_hidden_one(write):
    old = Path("kept").read_bytes()
    assert write(preexec_fn=room_for_20_bytes(signal.SIG_DFL)).returncode == -signal.SIGXFSZ
    hidden, *others = sorted(os.listdir())
    assert Path(hidden).match(".kiln-*.tmp") and others == ["in.npz", "kept"] and Path("kept").read_bytes() == old
    assert write().returncode == 0 and Path("kept").read_bytes() != old


@pytest.mark.parametrize("exists", [False, True])
def test_links_are_followed(write, exists):
    os.makedirs("store/deep")
    os.rename("kept", "store/shared" if exists else "elsewhere")
    os.symlink("../shared", "store/deep/next")
    os.symlink("store/deep/next", "kept")
    assert write().returncode == 0
    assert Path("kept").is_symlink() and Path("store/deep/next").is_symlink()
    assert sorted(os.listdir("store")) == ["deep", "shared"] and Path("store/shared").stat().st_size > 30


@pytest.mark.parametrize(("target", "cause"), [("kept", "Too many levels"), ("absent/../kept", "No such file")])
def test_link_that_leads_nowhere_is_refused_and_stays(write, target, cause):
    os.remove("kept")
    os.symlink(target, "kept")
    done = write()
    assert done.returncode == 1 and f"cannot write 'kept': {cause}" in done.stderr
    assert os.readlink("kept") == target


def test_two_results_do_not_meet_through_a_link(kiln, digits):
    os.symlink("new", "link")
    assert "--timing-cache" in kiln("build", digits, *BUILD, "-o", "new", "--timing-cache=link", status=2).stderr
    assert os.listdir() == ["link"]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [("notes\n", "does not start"), ("TRT-8601-Old\ndamaged\n", "line 2"), ("TRT-8601-Old\nx: 3c010a14\n", "another")],
)
def test_refused_calibration_cache_is_named(kiln, digits, contents, cause):
    Path("ranges").write_text(contents)
    error = kiln("inspect", digits, *BUILD, "--precision=int8", "--calibration-cache=ranges", status=1).stderr
    assert "'ranges': " in error and cause in error


def test_new_file_has_the_permissions_of_the_old(write):
    old = Path("kept").read_bytes()
    os.chmod("kept", 0o660)
    assert write().returncode == 0
    assert Path("kept").read_bytes() != old and os.stat("kept").st_mode & 0o777 == 0o660


def test_file_that_is_no_timing_cache_is_kept_aside(kiln, digits):
    Path("timings").write_text("precious")
    assert "kept in 'timings.old'" in kiln("inspect", digits, *BUILD, "--timing-cache=timings").stderr
    assert Path("timings.old").read_text() == "precious" and Path("timings").read_bytes().startswith(b"KLNT")
    Path("timings").write_text("another")
    assert "kept in 'timings.old2'" in kiln("inspect", digits, *BUILD, "--timing-cache=timings").stderr
    assert (Path("timings.old").read_text(), Path("timings.old2").read_text()) == ("precious", "another")


def test_first_file_has_the_usual_permissions(kiln, digits):
    kiln("build", digits, *BUILD, "-o", "new", umask=0o027)
    assert os.stat("new").st_mode & 0o777 == 0o640


def test_builds_that_end_at_once_keep_all_their_timings(kiln, digits):
    def words(batch):
        return ["inspect", digits, f"--shape=image={batch}x1x20x20", "--backend=cpu", "--timing-cache=timings"]

    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    builds = [subprocess.Popen([kiln.path, *words(batch)], stdout=subprocess.DEVNULL) for batch in (1, 2)]
    with pytest.raises(subprocess.TimeoutExpired):
        builds[0].wait(2)
    os.close(folder)
    assert [build.wait() for build in builds] == [0, 0]

    shared = Path("timings").read_bytes()
    for batch in (1, 2):
        kiln(*words(batch))
    assert Path("timings").read_bytes() == shared
    kiln(*words(3))
    assert Path("timings").read_bytes() != shared
