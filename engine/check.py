"""python -m engine.check"""

from engine import cli

if __name__ == "__main__":
    cli.run("check")
