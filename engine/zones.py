"""python -m engine.zones"""

from engine import cli

if __name__ == "__main__":
    cli.run("zones")
