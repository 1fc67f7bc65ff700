"""python -m engine.assess"""

from engine import cli

if __name__ == "__main__":
    cli.run("assess")
