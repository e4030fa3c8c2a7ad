"""`python -m platform.experiment`; config/commands.py says what it takes."""

from cohlab.platform.cli.main import main

if __name__ == "__main__":
    main("experiment")
