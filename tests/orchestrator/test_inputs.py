"""Whatever the user's code reads, a stored trial counts only while that stays the same."""

import re
import shutil
import site
import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pytest

import banditsweep
from banditsweep.errors import InputError
from banditsweep.plugins import audit
from tests.orchestrator.namespaces import sealed
from tests.orchestrator.sweeping import command, run_here

# On these means, always playing arm k has a regret of k a round.
SWEEP = """
rounds = 1
seeds = 3
[datasets.gaussian]
means = [0.0, -1.0, -2.0, -3.0]
[algorithms.random]
[algorithms.mine]
use = "mine.py:Mine"
"""
POLICY = """
import os
from pathlib import Path
HERE = Path(__file__).parent
{top}
class Mine:
    def __init__(self, arms, features, rng, source: str = "", flag: int = 0):
        self.source, self.flag = source, flag
    def select(self, contexts): return int({arm})
    def update(self, context, arm, reward): {after}
"""
SIMULATOR = """
import functools, pathlib
import numpy as np

@functools.cache
def gap(name):
    return float(pathlib.Path(__file__).with_name(name + ".txt").read_text())

def late(rng, n, first_round, name="a"):
    return np.ones((n, 2, 1)), np.tile([0, gap(name) if first_round > 600 else 0], (n, 1))
"""


class Project:
    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys
        folder.mkdir()
        self.write({"sweep.toml": SWEEP, "arm.txt": 1})

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(str(text))

    def policy(self, arm, top="", after="pass"):
        self.write({"mine.py": POLICY.format(arm=arm, top=top, after=after)})

    def run(self, **options):
        """The distinct regrets of the plug-in's trials, and how many trials were computed."""
        self.results = run_here(self.folder / "sweep.toml", self.folder / "out", **options)
        self.said = self._capsys.readouterr().err
        assert not self.results.failed, self.said
        return self.regrets(self.results), int(re.findall(r"Computed (\d+)", self.said)[-1])

    @staticmethod
    def regrets(results):
        return sorted(set(results.trials.query("algorithm != 'random'").regret))


@pytest.fixture
def project(tmp_path, capsys, monkeypatch):
    made = Project(tmp_path / "project", capsys)
    monkeypatch.chdir(made.folder)
    return made


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Puts a package where pip would, for a new Python to find."""
    library, folders = tmp_path / "site-packages", site.getsitepackages()
    library.mkdir()
    monkeypatch.syspath_prepend(library)
    monkeypatch.setattr(site, "getsitepackages", lambda: [*folders, str(library)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    audit._system_folders.cache_clear()

    def install(source, name="lab", version="1.0", requires="", restart=True):
        (library / name).mkdir(exist_ok=True)
        (library / name / "__init__.py").write_text(source)
        (info := library / f"{name}-0.dist-info").mkdir(exist_ok=True)
        (info / "top_level.txt").write_text(name)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{requires}")
        if restart:
            sys.modules.pop("lab", None)

    yield install
    sys.modules.pop("lab", None)
    monkeypatch.undo()
    audit._system_folders.cache_clear()


READERS = {
    "on import": ("ARM", "ARM = (HERE / 'arm.txt').read_text()"),
    "in a round": ("open('arm.txt').read()", ""),
    "by numpy": ("np.loadtxt(HERE / 'arm.txt')", "import numpy as np"),
    "by a thread": (
        "ThreadPoolExecutor().submit(np.loadtxt, 'arm.txt').result()",
        "import numpy as np\nfrom concurrent.futures import ThreadPoolExecutor",
    ),
    "by native code": (
        "csv.read_csv('arm.txt', csv.ReadOptions(column_names=['a']))[0][0].as_py()",
        "from pyarrow import csv",
    ),
    "by a program": ("subprocess.check_output(['cat', 'arm.txt'])", "import subprocess"),
    "named in a setting": ("os.popen('cat ' + self.source).read()", ""),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_changed_file_recomputes_its_readers_and_an_undo_brings_them_back(project, reader):
    project.write({"arm.txt": "1\n", "sweep.toml": SWEEP + "source = 'arm.txt'" * ("setting" in reader)})
    project.policy(*READERS[reader])
    assert project.run() == ([1], 6) and project.run() == ([1], 0)
    first = project.results
    project.write({"arm.txt": "2\n"})
    assert project.run(set="seeds=4") == ([2], 5)
    assert "Computing 3 stored trials again (mine on gaussian): arm.txt has changed." in project.said
    assert project.regrets(first) == [1]
    project.write({"arm.txt": "1\n"})
    assert project.run() == ([1], 0)


def test_only_the_trials_that_read_a_file_are_recomputed(project):
    project.policy("(HERE / f'{self.flag}.txt').read_text()")
    project.write({"sweep.toml": SWEEP + "flag = [0, 1]", "0.txt": 0, "1.txt": 1})
    project.run()
    project.write({"1.txt": 3, "notes.txt": "unread"})
    assert project.run(only="random") == ([0], 0)
    assert project.run() == ([0, 3], 3)


def test_a_default_that_comes_from_a_file_follows_it(project):
    source = POLICY.format(top="", arm="self.flag", after="pass")
    project.write({"mine.py": source.replace("int = 0", "int = int(open('arm.txt').read())")})
    assert project.run() == ([1], 6)
    project.write({"arm.txt": 2})
    assert project.run() == ([2], 3)


def test_a_table_that_pandas_reads_counts(project):
    project.policy("pd.read_parquet(HERE / ('t' + '.parq' + 'uet')).arm[0]", "import pandas as pd")
    for arm in (1, 2):
        pd.DataFrame({"arm": [arm]}).to_parquet(project.folder / "t.parquet")
        assert project.run()[0] == [arm]


@pytest.mark.parametrize(
    "arm",
    [
        "open('more/b.txt').read() if os.path.exists('more/b.txt') else 1",
        "2 if (HERE / 'more' / f'{chr(98)}.txt').is_file() else 1",
        "sum(int(file.read_text()) for file in HERE.glob('mo' + 're/*.txt')) or 1",
    ],
)
def test_a_file_that_appears_counts(project, arm):
    project.policy(arm)
    project.write({"more/a.txt": 0})
    project.run()
    project.write({"more/notes.md": ""})
    assert project.run() == ([1], 0)
    project.write({"more/b.txt": 2})
    assert project.run() == ([2], 3)


@pytest.mark.parametrize(
    "after",
    [
        "print(arm, file=open('log.txt', 'a'))",
        "Path('log.txt').write_text(str(id(self))); Path('log.txt').read_text()",
        "os.makedirs(run := f'logs/{len(list(HERE.glob(\"logs/*\")))}'); open(f'{run}/log', 'w')",
        "import pandas as pd; pd.DataFrame({'a': [os.urandom(8)]}).to_parquet('trace.parquet')",
        "import tempfile as t; d = t.TemporaryDirectory(); os.link(__file__, f := d.name + '/a'); open(f)",
        "os.system(f'echo $$ > log.txt'); Path('log.txt').read_text()",
    ],
)
def test_what_the_code_writes_is_no_input(project, after):
    project.policy(1, after=after)
    project.run()
    assert project.run() == ([1], 0)


def test_a_log_that_a_setting_names_and_a_handler_holds_open_is_no_input(project):
    top = "import logging\nlog = logging.getLogger(__name__)"
    project.policy(1, top, "log.handlers or log.addHandler(logging.FileHandler(self.source)); log.error(arm)")
    project.write({"sweep.toml": SWEEP + "source = 'log.txt'"})
    project.run()
    assert project.run() == ([1], 0)


@pytest.mark.parametrize("address", ["'a.db'", "'file:a.db?mode=ro', uri=True"])
def test_a_database_counts_with_what_its_log_holds(project, address):
    project.policy(
        f"sqlite3.connect({address}).execute('SELECT max(arm) FROM t').fetchone()[0]", "import sqlite3"
    )
    with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (arm)")
        for arm in (1, 2):
            database.execute("INSERT INTO t VALUES (?)", [arm])
            assert project.run()[0] == [arm] and project.run() == ([arm], 0)


@pytest.mark.parametrize("editor", ["os.system('echo 2 > arm.txt')", "Path('arm.txt').write_text('2')"])
def test_a_file_that_changes_in_mid_run_is_never_stored_under_its_old_contents(project, editor):
    project.policy(
        "open('arm.txt').read()", after=f"os.path.exists('edited') or (os.mkdir('edited'), {editor})"
    )
    first = project.run()[0]
    if "system" in editor:  # from outside, which is no doing of the trial's own
        assert first == [2] and "arm.txt changed during the run" in project.said
    assert project.run()[0] == [2]
    project.write({"arm.txt": 1})
    assert project.run() == ([1], 3)


def test_a_file_that_never_holds_still_stops_the_run(project):
    project.policy("open('arm.txt').read()[0]", after="os.system('echo 1 >> arm.txt')")
    with pytest.raises(InputError, match=r"arm\.txt changed during the run, 3 times"):
        project.run()
    assert project.regrets(banditsweep.load(project.folder / "out")) == []


def test_a_project_can_be_moved_and_a_copy_goes_its_own_way(project, monkeypatch):
    project.policy(*READERS["on import"])
    project.run()
    original, project.folder = (
        project.folder,
        shutil.copytree(project.folder, project.folder.parent / "a/copy"),
    )
    assert project.run() == ([1], 0)
    assert str(original.parent) not in str(project.results.folder.rows()["inputs"].to_pylist())
    project.write({"arm.txt": 3})
    assert project.run(reuse=original / "out") == ([3], 3)


def test_the_same_code_in_another_folder_reads_the_files_there(project):
    project.policy(*READERS["on import"])
    project.write({"v2/mine.py": (project.folder / "mine.py").read_text(), "v2/arm.txt": 2})
    project.run()
    assert project.run(set="algorithms.mine.use=v2/mine.py:Mine") == ([2], 3)
    assert project.run(set="algorithms.other.use=v2/mine.py:Mine")[0] == [1, 2]


@pytest.mark.parametrize("arm", ["lab.ARM", "importlib.import_module('l' + 'ab').ARM"])
def test_an_installed_package_counts_with_its_version_contents_and_requirements(project, installed, arm):
    project.policy(arm, "import importlib" if "importlib" in arm else "import lab")
    installed("", "core")
    for step, (source, version) in enumerate([("ARM = 1", "1.0"), ("ARM = 2", "1.1"), ("ARM = 3", "1.1")], 1):
        installed(source, version=version, requires="Requires-Dist: core>=1")
        assert project.run() == ([step], 3 + 3 * (step == 1))
    assert "the package lab has changed from 1.1+" in project.said and project.run() == ([3], 0)
    installed("", "core", "2.0")
    assert project.run() == ([3], 3)
    installed("ARM = 0", restart=False)
    with pytest.raises(InputError, match="Restart Python"):
        project.run()


def test_a_file_that_a_library_reads_once_counts_for_every_trial(project, installed):
    installed("import functools\narm = functools.cache(lambda: open('arm.txt').read())")
    source = POLICY.format(top="import lab", arm="self.flag", after="pass")
    project.write({"mine.py": source.replace("= source, flag", "= source, lab.arm()")})
    project.run()
    project.write({"arm.txt": 2})
    del sys.modules["lab"]
    assert project.run() == ([2], 3)


def test_a_simulator_that_reads_a_file_late_and_keeps_it(project):
    project.policy(0)
    sweep = SWEEP.replace("rounds = 1", "rounds = 769").replace("[algorithms.random]", "")
    sweep = re.sub("means.*", "use = 'sim.py:late'\nname = ['a', 'b']", sweep)
    project.write({"sim.py": SIMULATOR, "a.txt": 1, "b.txt": 2, "sweep.toml": sweep})
    assert project.run() == ([1, 2], 6)
    project.write({"b.txt": 5})
    assert project.run() == ([1, 5], 3)


def test_redo_computes_a_label_again_with_its_searches_and_all_its_stored_seeds(project, monkeypatch):
    project.policy("int(os.environ['ARM']) + self.flag")
    project.write({"sweep.toml": SWEEP + "tune.flag = [0, 1]"})
    monkeypatch.setenv("ARM", "1")
    project.run(set="seeds=4")
    first = project.results
    monkeypatch.setenv("ARM", "2")
    run_here(project.folder / "sweep.toml", project.folder / "out", redo="mine", dry_run=True)
    assert project.run() == ([1], 0)
    assert project.run(redo="mine") == ([2], 9)
    assert project.run(set="seeds=4") == ([2], 1)
    assert project.regrets(first) == [1]
    assert project.run(redo="gaussian") == ([2], 12)
    with pytest.raises(InputError, match=r"--redo.*Did you mean 'mine'"):
        project.run(redo="mien")
    with pytest.raises(InputError, match="names nothing that --only lets run"):
        project.run(redo="mine", only="random")


def test_what_is_redone_is_never_taken_from_another_folder_again(project, monkeypatch):
    project.policy("os.environ['ARM']")
    monkeypatch.setenv("ARM", "1")
    project.run()
    old = (project.folder / "out").rename(project.folder / "old")
    monkeypatch.setenv("ARM", "2")
    assert project.run(reuse=old, redo="mine", set="seeds=1") == ([2], 1)
    new = (project.folder / "out").rename(project.folder / "new")
    assert project.run(reuse=[old, new]) == ([2], 2)


def test_a_redo_that_is_cut_short_leaves_no_old_seeds(project, monkeypatch):
    project.policy("os.environ['ARM']", after="os.environ.get('STOP') and os.kill(os.getpid(), 15)")
    monkeypatch.setenv("ARM", "1")
    project.run()
    arguments = "run", "sweep.toml", "--out", "out", "--workers", 0, "--redo", "mine"
    command(*arguments, code=130, STOP="1")
    assert project.regrets(banditsweep.load("out")) == []
    monkeypatch.setenv("ARM", "2")
    assert project.run() == ([2], 3)


@sealed
def test_workers_report_what_they_read(project, tmp_path):
    project.policy("int(open('arm.txt').read()) + MORE", "MORE = int((HERE / 'more.txt').read_text())")
    project.write({"more.txt": 0})
    assert project.run(workers=2) == ([1], 6) and project.run() == ([1], 0)
    project.write({"more.txt": 2})
    assert project.run(workers=2) == ([3], 3)
