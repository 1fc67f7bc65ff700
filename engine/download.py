"""python -m engine.download"""

from engine import cli

if __name__ == "__main__":
    cli.run("download")
