// What kernels need of it is built into NVRTC. The toolkit's own is used where it is installed.
