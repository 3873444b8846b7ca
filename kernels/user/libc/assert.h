// assert is built into NVRTC, and heeds -DNDEBUG.
