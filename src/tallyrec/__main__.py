"""``python -m tallyrec`` is the ``tallyrec`` command."""

from tallyrec.cli import main

if __name__ == "__main__":
    main()
