"""What ten times the rows, keys or backlog cost: `python -m benchmarks.fleet_scaling`."""

from benchmarks.fleet import Job, Load, best_seconds, on_batches, on_rows, warm_up

# The streaming option makes the rows of a bounded source wait in state for their timers.
CASES: dict[str, tuple[Job, Load]] = {
    "Rows, over 100 keys": (on_rows, Load(50_000, 100)),
    "Rows in Arrow batches, over 100 keys": (on_batches, Load(500_000, 100)),
    "Keys, with 10 rows each": (on_rows, Load(10_000, 1_000)),
    "One key's backlog in state": (on_rows, Load(50_000, 1, streaming=True)),
    "The same in Arrow batches": (on_batches, Load(500_000, 1, streaming=True)),
}


def main() -> None:
    warm_up(on_rows, on_batches)
    print("| Ten times the | From | Seconds | Then | Ratio |\n|---|---:|---:|---:|---:|")
    for name, (job, load) in CASES.items():
        keys = load.keys * 10 if name.startswith("Keys") else load.keys
        small, large = best_seconds(
            [(job, load), (job, Load(load.rows * 10, keys, load.streaming))]
        )
        print(f"| {name} | {load.rows:,} rows | {small:.1f} | {large:.1f} | {large / small:.1f} |")


if __name__ == "__main__":
    main()
