"""python -m engine.train"""

from engine import cli

if __name__ == "__main__":
    cli.run("train")
