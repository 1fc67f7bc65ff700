"""python -m engine.export"""

from engine import cli

if __name__ == "__main__":
    cli.run("export")
