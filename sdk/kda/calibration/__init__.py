"""Fitting a model file to a site from a few labels, with the plain install."""

from kda.calibration.calibrating import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
