"""The script that `gatepost install` has a host start. It is short, because Python compiles a script each time."""

import sys

if __name__ == "__main__":
    # Python is started with `-S`, so only the standard library is on its path.
    sys.path.append(__file__.rsplit("/", 2)[0])
    from gatepost.resident.client import main

    sys.path.pop()
    main(sys.argv[1:])
