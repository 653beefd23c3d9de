"""Trains recipes on users' photos, and makes every weight and calibration that facesig ships."""
