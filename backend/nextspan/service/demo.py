"""`python -m nextspan.service.demo`, the released name of `python -m nextspan.demo`."""

from nextspan.demo.__main__ import main

if __name__ == "__main__":
    main()
