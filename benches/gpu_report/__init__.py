"""The measurements behind `scripts/gpu-report`."""
