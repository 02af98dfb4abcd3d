#!/usr/bin/env python3
"""Draws the results of `race.py --json`: python chart.py OUT.svg RESULTS.json..."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def speedups(results):
    peers = [rows for name, rows in results.items() if name not in ("opc", "floor")]
    for title, own in results["opc"].items():
        yield title, min(rows[title]["seconds"] for rows in peers if title in rows) / own["seconds"]


def main(output, *paths):
    rows = [row for path in paths for row in speedups(json.loads(Path(path).read_text()))]
    titles, ratios = zip(*sorted(rows, key=lambda row: row[1]))
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 0.24 * len(rows) + 0.8), layout="constrained")
    colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    bars = axes.barh(titles, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlim=(0, max(ratios) * 1.1), xlabel="time of the best peer / time of opc")
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
