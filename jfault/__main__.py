"""``python -m jfault``."""

from jfault.cli import main

if __name__ == "__main__":
    main()
