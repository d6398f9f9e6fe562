"""Markdown tables whose cells hold a small and a large input's figure."""

WIDE = 2.0


def print_table(title, rows, digits):
    """`rows[row][column]` is a pair of numbers."""
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (1 + len(columns))}|")
    for name, row in rows.items():
        cells = (" / ".join(f"{value:,.{digits}f}" for value in row[column]) for column in columns)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_wide_gaps(gaps):
    found = [
        (gap, f"{name}, {column}, {size}")
        for name, row in gaps.items()
        for column, pair in row.items()
        for size, gap in zip(("small", "large"), pair, strict=False)
        if gap >= WIDE
    ]
    listed = "".join(f"\n- {gap:.1f}×: {cell}" for gap, cell in sorted(found, reverse=True))
    print(f"\nGaps of {WIDE:g}× or more:{listed or ' none'}")
