"""python -m engine.demo"""

from engine import cli

if __name__ == "__main__":
    cli.run("demo")
