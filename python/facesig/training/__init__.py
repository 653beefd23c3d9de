"""Makes every weight and calibration that facesig ships."""
