"""python -m engine.change"""

from engine import cli

if __name__ == "__main__":
    cli.run("change")
