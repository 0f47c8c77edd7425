import json
import subprocess
import sys


def test_kills_and_a_full_disk_lose_nothing_that_was_acknowledged():
    """In a process of its own, since one that has threads cannot safely fork."""
    command = [sys.executable, "-m", "hybridmem.eval.crashes", "--preset", "tiny", "--kills", "12"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-2000:]
    report = json.loads(result.stdout)
    assert report["whole"]
    assert sum(report["killed"].values()) == 12
    assert sum(report["out_of_space"].values()) >= 1
