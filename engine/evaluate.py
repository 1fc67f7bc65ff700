"""python -m engine.evaluate"""

from engine import cli

if __name__ == "__main__":
    cli.run("evaluate")
