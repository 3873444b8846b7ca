// Borrows other libraries' GPU arrays, by DLPack or the CUDA Array Interface.
#pragma once

#include "python/api.h"

typedef struct {
    // The dtype, shape, strides and address. NumPy must never read or write its elements.
    PyArrayObject *layout;
    PyObject *owner; // keeps the memory alive
    int device;
} gnpy_borrowed;

// Leaves `borrowed->layout` NULL if the object is no such array. Otherwise the work that its
// library had queued for it has ended, and both references are the caller's. The layout's writeable
// flag is sure to be right only with `for_writing`.
bool gnpy_borrow(PyObject *object, bool for_writing, gnpy_borrowed *borrowed);

// A new reference: a DeviceArray over the object's memory if it is such an array, or else itself.
PyObject *gnpy_adopt(PyObject *object, bool for_writing);

bool gnpy_prepare_borrowing(void);
