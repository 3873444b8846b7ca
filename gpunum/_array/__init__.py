"""The array classes: traced values, and DeviceArray."""
