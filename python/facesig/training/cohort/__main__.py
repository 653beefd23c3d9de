"""`python -m facesig.training.cohort`: fits the calibration of any recipe's folder."""

import typer

from facesig.training.cohort.command import calibration

if __name__ == "__main__":
    typer.run(calibration)
