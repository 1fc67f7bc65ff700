"""python -m engine.relabel"""

from engine import cli

if __name__ == "__main__":
    cli.run("relabel")
