"""python -m engine.sample"""

from engine import cli

if __name__ == "__main__":
    cli.run("sample")
