"""Words, scales and leaves' panels on a sheet, which one Axes then shows."""
