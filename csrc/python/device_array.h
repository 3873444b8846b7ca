#pragma once

#include "python/api.h"

#include "core/view.h"

typedef struct {
    PyObject_HEAD
    gn_view view;
    int device;
    bool lent; // so another library may have work queued on it
    bool read_only;
    gn_extent reach; // around view.data, that views of this may cover
    // What holds the memory: an ndarray, another library's array, or the array that this is a view
    // of. NULL if this holds it.
    PyObject *owner;
    PyObject *weak_references;
} gnpy_device_array;

// The base of gpunum.DeviceArray, which adds NumPy's functions. csrc/array/operators.c is its base.
extern PyTypeObject gnpy_device_array_type;

bool gnpy_is_device_array(PyObject *object);

// Allocates the memory, and sets view->data.
PyObject *gnpy_device_array_on_gpu(gn_view *view, int device);
// Wraps memory that `owner` keeps alive. On the CPU nothing else may refer to that, or the array
// would not behave as one on a GPU does.
PyObject *gnpy_device_array_over(const gn_view *view, int device, PyObject *owner);

// A view that starts `offset` bytes further on. Raises ValueError if it leaves the memory.
PyObject *gnpy_device_array_view(gnpy_device_array *array, int64_t offset, int rank,
                                 const int64_t *shape, const int64_t *stride);

// While this is not zero, a write may be to an array that a fused function has yet to read.
extern int gnpy_open_traces;
bool gnpy_device_array_check_writable(gnpy_device_array *array);

// The array that this is a view of, or itself.
gnpy_device_array *gnpy_device_array_root(gnpy_device_array *array);
// Waits for whatever a library that was lent the array may have queued.
bool gnpy_device_array_settle(gnpy_device_array *array);
