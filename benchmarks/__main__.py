"""Race gplit against its peers, and print one table: python -m benchmarks [TOPIC ...] [--quick] [--jobs N]"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("topics", nargs="*", help="by default, all of them")
parser.add_argument("--quick", action="store_true", help="tiny inputs, which only show that the scripts run")
parser.add_argument("--jobs", type=int, default=1, help="topics to run at once, each on one thread")
parser.add_argument("--publish", action="store_true", help="put the table in docs/speed.md")
options = parser.parse_args()
if options.quick and options.publish:
    parser.error("the figures of --quick mean nothing, and are not for --publish")
if options.quick:
    os.environ["BENCH_QUICK"] = "1"

from benchmarks.common import HEADER, RESULTS, ROOT, TOPICS  # noqa: E402  (reads BENCH_QUICK)

if unknown := set(options.topics) - set(TOPICS):
    parser.error(f"no topic {', '.join(unknown)}; choose from {', '.join(TOPICS)}")


def fails(topic):
    return subprocess.run([sys.executable, ROOT / "benchmarks" / f"{topic}.py"]).returncode


topics = options.topics or TOPICS
print(HEADER, end="", flush=True)
with ThreadPoolExecutor(options.jobs) as pool:
    failed = [topic for topic, status in zip(topics, pool.map(fails, topics)) if status]
print(f"\nThe table, with the last rows of the topics not run now, is in {RESULTS / 'table.md'}")
if options.publish:
    page, table = ROOT / "docs/speed.md", (RESULTS / "table.md").read_text("utf-8")
    page.write_text(re.sub(rf"{re.escape(HEADER)}(\|.*\n)*", lambda _: table, page.read_text("utf-8")), "utf-8")
sys.exit(f"These topics failed: {', '.join(failed)}" if failed else 0)
