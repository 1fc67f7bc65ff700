"""python -m engine.predict"""

from engine import cli

if __name__ == "__main__":
    cli.run("predict")
