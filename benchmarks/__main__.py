"""Times Flowlets beside its peers, and prints each ratio against its target."""

from __future__ import annotations

import argparse
import pkgutil
import sys
from importlib import import_module

import benchmarks
from benchmarks.harness import WORKLOADS, Failed
from benchmarks.report import Report

DEFAULT_GROUPS = ["peers", "commands", "ops"]


def main() -> int:
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            import_module(f"benchmarks.{module.name}")
    groups = list(dict.fromkeys([*DEFAULT_GROUPS, *(each.group for each in WORKLOADS)]))
    listing = (f"  {group}: {', '.join(each.name for each in WORKLOADS if each.group == group)}" for group in groups)
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(["groups and their workloads:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help=f"groups or workloads; by default {', '.join(DEFAULT_GROUPS)}")
    parser.add_argument("--rounds", type=int, help="how often each side runs; by default 3, or 1 for long work")
    options = parser.parse_args()
    names = options.names or DEFAULT_GROUPS
    if unknown := set(names) - {*groups, *(each.name for each in WORKLOADS)}:
        parser.error(f"there is no workload {unknown.pop()!r}; --help lists them")

    report = Report()
    for each in dict.fromkeys(each for name in names for each in WORKLOADS if name in (each.group, each.name)):
        try:
            for result in each.run(options.rounds or each.rounds):
                report.add(result)
        except Failed as failure:
            report.fail(each.name, failure)
    report.finish()
    return int(bool(report.failures))


sys.exit(main())
