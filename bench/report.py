"""Turns a comparison's times into a Markdown table, a CSV file and a bar chart."""

import csv
import subprocess
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence


class Row(NamedTuple):
    workload: str
    peer_us: Dict[str, float]
    sluice_us: float
    # Above 1 where Sluice skips enough of the textbook's multiplications.
    share_of_peak: Optional[float]

    @property
    def fastest_peer(self) -> str:
        return min(self.peer_us, key=self.peer_us.__getitem__)

    @property
    def speed_up(self) -> Optional[float]:
        return min(self.peer_us.values()) / self.sluice_us if self.peer_us else None


def microseconds(time: Optional[float]) -> str:
    return "" if time is None else f"{time:,.{2 if time < 10 else 1 if time < 1000 else 0}f}"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table whose first column is text, and whose others are figures."""
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    cells = ((cell.replace("|", r"\|") for cell in line) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def table(rows: List[Row], peers: List[str]) -> str:
    return markdown(
        ["µs a step", *peers, "Sluice", "speed-up", "share of peak"],
        [
            [
                row.workload,
                *(microseconds(row.peer_us.get(peer)) for peer in peers),
                microseconds(row.sluice_us),
                f"{row.speed_up:.2f}×" if row.speed_up else "",
                f"{row.share_of_peak:.0%}" if row.share_of_peak else "",
            ]
            for row in rows
        ],
    )


def write_csv(rows: List[Row], peers: List[str], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["workload", *peers, "sluice", "speed_up", "share_of_peak"])
        for row in rows:
            figures = [*map(row.peer_us.get, peers), row.sluice_us, row.speed_up, row.share_of_peak]
            writer.writerow([row.workload, *(each and round(each, 3) for each in figures)])


def quoted(text: str) -> str:
    """Gnuplot expands nothing between single quotes."""
    return "'" + " ".join(text.split()).replace("'", "''") + "'"


def write_chart(rows: List[Row], path: Path) -> None:
    bars = [(row, row.speed_up) for row in rows if row.speed_up]
    speed_ups = [1.0] + [speed_up for _, speed_up in bars]
    script = f"""
        set encoding utf8
        set terminal svg size 760,{90 + 28 * len(bars)} font 'sans,13' noenhanced background 'white'
        set border 1 linecolor '#888888'
        set logscale x 2
        set xrange [{min(speed_ups)}:{max(speed_ups) * 4}]
        set yrange [{len(bars) - 0.4}:-0.6]
        set xtics nomirror format '%g×'
        set ytics () scale 0 textcolor 'black'
        set xlabel 'Speed-up of Sluice over the fastest peer'
        set grid xtics linetype 1 linecolor '#e4e4e4'
    """
    for y, (row, speed_up) in enumerate(bars):
        label = quoted(f"{speed_up:.1f}× {row.fastest_peer}")
        script += f"""
            set ytics add ({quoted(row.workload)} {y})
            set object rectangle from 1,{y - 0.35} to {speed_up},{y + 0.35} front \\
                fillcolor '#2a78b5' fillstyle solid noborder
            set label {label} at {max(speed_up, 1)},{y} offset 0.5,0 front
        """
    script += "plot 1 / 0 notitle\n"
    drawn = subprocess.run(["gnuplot"], input=script.encode(), stdout=subprocess.PIPE, check=True)
    path.write_bytes(drawn.stdout)
