"""`python -m trtcompat`."""

from trtcompat.cli import main

if __name__ == "__main__":
    main()
