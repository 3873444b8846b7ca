// A library's step, between two stages of a segment. cuFFT or CuPy takes it on a GPU, on our stream
// and with no copy. NumPy takes it if they refuse, or if the call is on the CPU by then.
//
// It is described as a launch is, with a Task of gpunum/_compile/stages.py in place of the program.
#pragma once

#include "session/trace.h"

#include "cuda/fourier.h"

// At least, as a rule. It only bounds the work that a GPU is given ahead.
static const double gntr_gpu_speedup = 20;

typedef struct {
    gntr_task task;
    gntr_trace *trace;
    PyObject *description;
    PyObject *work;    // a Work of gpunum/_interop/calls.py
    PyObject *inputs;  // stores
    PyObject *layouts; // of the operand in each
    gntr_store *output;
    double numpy_seconds;
    double gpu_seconds;
    gn_fourier_job fourier; // with no axes unless cuFFT is to take it
} gntr_call;

// Its output gets its layout now, and counts as awaited.
gntr_call *gntr_call_new(gntr_trace *trace, PyObject *description);
// For one that waits for kernels to compile. A failure is left for the run to meet.
void gntr_call_prepare(gntr_call *now, int device);

// A DeviceArray over what a library is making on the call's GPU.
PyObject *gntr_adopt(gntr_trace *trace, PyObject *owner, uintptr_t address, gn_view *view);
