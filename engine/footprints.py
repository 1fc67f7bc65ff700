"""python -m engine.footprints"""

from engine import cli

if __name__ == "__main__":
    cli.run("footprints")
