"""`python -m sayso.dev.demo [SHOP_DB]` lists the refunds in the shop's own database."""

import sys
from pathlib import Path

from sayso.core.wording.text import visible
from sayso.dev.demo.shop import Shop


def main(file: str = ".sayso/shop.db") -> None:
    if not Path(file).is_file():
        sys.exit(f"There is no shop at {file}. `sayso demo` makes shop.db in its data folder.")
    refunds = Shop(Path(file)).refunds()
    print(f"Refunds in {file}: {len(refunds)}")
    for row in refunds:
        print(
            f"  {row['at']} UTC  {row['order_id']}  ${row['cents'] / 100:,.2f}  "
            f"approved by {row['approved_by']}: {visible(row['reason'])}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:2])
