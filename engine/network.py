"""python -m engine.network"""

from engine import cli

if __name__ == "__main__":
    cli.run("network")
