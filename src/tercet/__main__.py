"""`python -m tercet` is the `tercet` command."""

from tercet._cli import main

if __name__ == "__main__":
    main(prog_name="tercet")
