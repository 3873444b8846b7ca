"""Prints the extra, cu12 or cu13, whose NVRTC fits this machine's driver and GPUs."""

import subprocess

# What NVRTC 13 needs.
FIRST_DRIVER = 580
FIRST_CAPABILITY = 7.5


def fitting_extra() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        gpus = subprocess.check_output(query, text=True).splitlines()
    except (OSError, subprocess.CalledProcessError):
        gpus = []  # NVRTC then serves only the tests, and either will do
    for gpu in gpus:
        driver, capability = gpu.split(",")
        if int(driver.split(".")[0]) < FIRST_DRIVER or float(capability) < FIRST_CAPABILITY:
            return "cu12"
    return "cu13"


if __name__ == "__main__":
    print(fitting_extra())
