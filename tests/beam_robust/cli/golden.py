"""Write the golden output folders of version 3: `python -m tests.beam_robust.cli.golden`.

The folder of a version that was released never changes.
"""

import contextlib
import shutil
import tempfile

from tests.beam_robust.cli.command import LEARN, farm, run, save
from tests.beam_robust.cli.test_folder import CLUSTER_CUT, CUT, GOLDEN, LINE, faulty_farm

if __name__ == "__main__":
    jobs = {"learn": (LEARN, farm()[:CUT]), "cluster": (LINE, faulty_farm()[:CLUSTER_CUT])}
    for name, (line, rows) in jobs.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            save(rows)
            run(line)
            shutil.rmtree(golden := GOLDEN / f"{name}_v3", ignore_errors=True)
            shutil.copytree("out", golden, ignore=shutil.ignore_patterns("report*"))
