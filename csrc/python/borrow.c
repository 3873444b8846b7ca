#include "python/borrow.h"

#include "cuda/backend.h"
#include "python/capsule.h"
#include "python/device_array.h"
#include "python/devices.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/ndarray.h"
#include "python/interrupts.h"

enum {
    LEGACY_STREAM = 1 // in both protocols, and to the driver
};

// Made once, since a call that borrows should cost only microseconds more.
static struct {
    PyObject *exchange, *dlpack, *device, *interface, *requires_grad, *is_neg, *is_conj;
    PyObject *keywords, *old_keywords;
} known;

bool gnpy_prepare_borrowing(void) {
    known.exchange = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    known.dlpack = PyUnicode_InternFromString("__dlpack__");
    known.device = PyUnicode_InternFromString("__dlpack_device__");
    known.interface = PyUnicode_InternFromString("__cuda_array_interface__");
    known.requires_grad = PyUnicode_InternFromString("requires_grad");
    known.is_neg = PyUnicode_InternFromString("is_neg");
    known.is_conj = PyUnicode_InternFromString("is_conj");
    known.keywords =
        Py_BuildValue("{sis(ii)}", "stream", LEGACY_STREAM, "max_version", DL_MAJOR_VERSION, 0);
    known.old_keywords = Py_BuildValue("{si}", "stream", LEGACY_STREAM);
    return !PyErr_Occurred();
}

// NULL with no exception if there is none.
static PyObject *attribute(PyObject *object, PyObject *name) {
    PyObject *value = PyObject_GetAttr(object, name);
    if (!value && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
    }
    return value;
}

static bool says_yes(PyObject *object, PyObject *method) {
    PyObject *answer = PyErr_Occurred() ? NULL : PyObject_CallMethodNoArgs(object, method);
    Py_XDECREF(answer);
    return answer == Py_True;
}

// What a PyTorch tensor keeps outside its memory would be lost in silence.
static bool check_tensor(PyObject *object) {
    if (!gnpy_has_attribute(object, known.requires_grad)) {
        return true;
    }
    PyObject *requires_grad = PyObject_GetAttr(object, known.requires_grad);
    Py_XDECREF(requires_grad);
    if (requires_grad == Py_True) {
        PyErr_SetString(
            PyExc_TypeError,
            "the tensor requires grad, and gpunum records no gradients. Pass tensor.detach().");
    } else if (gnpy_has_attribute(object, known.is_neg) &&
               (says_yes(object, known.is_neg) || says_yes(object, known.is_conj))) {
        PyErr_SetString(PyExc_TypeError, "the tensor is a negated or conjugated view. Pass "
                                         "tensor.resolve_neg().resolve_conj().");
    }
    return !PyErr_Occurred();
}

static bool is_gpu(int device_type) {
    return device_type == DL_CUDA || device_type == DL_CUDA_MANAGED;
}

static PyArray_Descr *descriptor_of(const dl_tensor *tensor) {
    static const int types[][5] = {
        // By type code, and then by the logarithm of the bytes. Zero stands for none.
        {NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64},
        {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64},
        {0, NPY_FLOAT16, NPY_FLOAT32, NPY_FLOAT64},
        [5] = {0, 0, 0, NPY_COMPLEX64, NPY_COMPLEX128},
    };
    const int size = gn_ceil_log2(tensor->bits) - 3;
    const bool plain = tensor->lanes == 1 && size >= 0 && size < 5 && tensor->bits == 8 << size &&
                       tensor->code < sizeof dl_kinds - 1;
    if (plain && dl_kinds[tensor->code] == 'b' && size == 0) {
        return PyArray_DescrFromType(NPY_BOOL);
    }
    if (plain && tensor->code < Py_ARRAY_LENGTH(types) && types[tensor->code][size]) {
        return PyArray_DescrFromType(types[tensor->code][size]);
    }
    PyErr_Format(PyExc_TypeError,
                 "gpunum does not support this array's %d-bit dtype, which NumPy lacks too, as it "
                 "does bfloat16. Convert it to float32.",
                 tensor->bits * tensor->lanes);
    return NULL;
}

static bool read_tensor(const dl_tensor *tensor, bool writable, gnpy_borrowed *borrowed) {
    if (tensor->rank < 0 || tensor->rank > NPY_MAXDIMS) {
        PyErr_Format(PyExc_ValueError, "an array can have %d dimensions at most, not %d",
                     NPY_MAXDIMS, tensor->rank);
        return false;
    }
    npy_intp strides[NPY_MAXDIMS];
    for (int axis = 0; tensor->strides && axis < tensor->rank; axis++) {
        strides[axis] = tensor->strides[axis] * (tensor->bits / 8);
    }
    PyArray_Descr *descriptor = descriptor_of(tensor);
    char *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    borrowed->device = tensor->device_index;
    borrowed->layout = descriptor ? (PyArrayObject *)PyArray_NewFromDescr(
                                        &PyArray_Type, descriptor, tensor->rank, tensor->shape,
                                        tensor->strides && data ? strides : NULL, data,
                                        writable && data ? NPY_ARRAY_WRITEABLE : 0, NULL)
                                  : NULL;
    return borrowed->layout != NULL;
}

// The capsule is kept as it is, so that it gives the tensor back when it dies.
static bool read_capsule(gnpy_borrowed *borrowed) {
    if (PyCapsule_IsValid(borrowed->owner, gnpy_plain_name)) {
        const dl_managed *managed = PyCapsule_GetPointer(borrowed->owner, gnpy_plain_name);
        return read_tensor(&managed->tensor, true, borrowed);
    }
    const dl_versioned *versioned = PyCapsule_GetPointer(borrowed->owner, gnpy_versioned_name);
    if (versioned && versioned->major != DL_MAJOR_VERSION) {
        PyErr_Format(PyExc_BufferError, "the array came in DLPack %u, and gpunum reads version 1",
                     versioned->major);
        return false;
    }
    return versioned && read_tensor(&versioned->tensor,
                                    !(versioned->flags & (DL_READ_ONLY | DL_COPIED)), borrowed);
}

static bool by_exchange(PyObject *object, const dl_exchange *exchange, gnpy_borrowed *borrowed,
                        void **stream) {
    dl_versioned *versioned = NULL;
    if (exchange->lend(object, &versioned) != 0) {
        return false;
    }
    const dl_tensor tensor = versioned->tensor;
    borrowed->owner = gnpy_versioned_capsule(versioned);
    if (!borrowed->owner || !is_gpu(tensor.device_type)) {
        return borrowed->owner != NULL;
    }
    return exchange->current_stream(tensor.device_type, tensor.device_index, stream) == 0 &&
           read_capsule(borrowed);
}

// The producer orders its work before the stream that it is given.
static bool by_dlpack(PyObject *object, PyObject *device, gnpy_borrowed *borrowed) {
    PyObject *type = PySequence_GetItem(device, 0);
    const bool on_gpu = type && is_gpu((int)PyLong_AsLong(type));
    Py_XDECREF(type);
    PyObject *method = on_gpu ? PyObject_GetAttr(object, known.dlpack) : NULL;
    if (!method) {
        return !PyErr_Occurred();
    }
    borrowed->owner = PyObject_VectorcallDict(method, NULL, 0, known.keywords);
    if (!borrowed->owner && PyErr_ExceptionMatches(PyExc_TypeError)) { // it predates max_version
        PyErr_Clear();
        borrowed->owner = PyObject_VectorcallDict(method, NULL, 0, known.old_keywords);
    }
    Py_DECREF(method);
    return borrowed->owner && read_capsule(borrowed);
}

// gpunum/_exchange.py has NumPy read the dictionary, whose format is NumPy's own.
static bool by_interface(PyObject *object, gnpy_borrowed *borrowed, void **stream) {
    PyObject *interface = attribute(object, known.interface);
    PyObject *parts = interface ? gnpy_call_hook(GNPY_READ_INTERFACE, "(O)", interface) : NULL;
    if (parts) {
        borrowed->owner = Py_NewRef(object);
        borrowed->layout = (PyArrayObject *)Py_NewRef(PyTuple_GET_ITEM(parts, 0));
        *stream = PyLong_AsVoidPtr(PyTuple_GET_ITEM(parts, 1));
        borrowed->device = GN_ANY_GPU;
    }
    Py_XDECREF(parts);
    Py_XDECREF(interface);
    return !PyErr_Occurred();
}

// JAX says that its arrays are read-only in this interface alone.
static bool heed_read_only(PyObject *object, const gnpy_borrowed *borrowed) {
    PyObject *interface = attribute(object, known.interface);
    PyObject *data = interface ? PyMapping_GetItemString(interface, "data") : NULL;
    PyObject *read_only = data ? PySequence_GetItem(data, 1) : NULL;
    if (read_only == Py_True) {
        PyArray_CLEARFLAGS(borrowed->layout, NPY_ARRAY_WRITEABLE);
    }
    Py_XDECREF(read_only);
    Py_XDECREF(data);
    Py_XDECREF(interface);
    return !PyErr_Occurred();
}

static bool find(PyObject *object, bool for_writing, gnpy_borrowed *borrowed, void **stream) {
    if (!gnpy_has_attribute(object, known.device)) {
        return by_interface(object, borrowed, stream);
    }
    if (!check_tensor(object)) {
        return false;
    }
    PyObject *table = gnpy_has_attribute(object, known.exchange)
                          ? PyObject_GetAttr(object, known.exchange)
                          : NULL;
    const dl_exchange *exchange = PyCapsule_IsValid(table, "dlpack_exchange_api")
                                      ? PyCapsule_GetPointer(table, "dlpack_exchange_api")
                                      : NULL;
    Py_XDECREF(table); // it lives as long as the process
    if (exchange && exchange->major == DL_MAJOR_VERSION) {
        return by_exchange(object, exchange, borrowed, stream);
    }
    PyObject *device = PyObject_CallMethodNoArgs(object, known.device);
    if (!device) {
        // DLPack cannot describe this array, such as one of Arrow's with nulls. Another way may.
        if (gnpy_is_interrupted()) {
            return false;
        }
        PyErr_Clear();
        return by_interface(object, borrowed, stream);
    }
    const bool ok = by_dlpack(object, device, borrowed);
    Py_DECREF(device);
    return ok && (!for_writing || !borrowed->layout || heed_read_only(object, borrowed));
}

static bool make_usable(gnpy_borrowed *borrowed, void *stream) {
    PyArrayObject *layout = borrowed->layout;
    if (!PyArray_ISALIGNED(layout) || PyArray_ISBYTESWAPPED(layout)) {
        PyErr_SetString(PyExc_ValueError, "a GPU array must be aligned to its elements, and in the "
                                          "machine's byte order. Pass a copy of it.");
        return false;
    }
    const bool located = borrowed->device != GN_ANY_GPU || PyArray_SIZE(layout) == 0;
    if (!gnpy_resolve_device(&borrowed->device)) {
        return false;
    }
    if (!located && !(gnpy_succeeded(gn_cuda_locate(PyArray_DATA(layout), &borrowed->device)) &&
                      gnpy_resolve_device(&borrowed->device))) {
        return false;
    }
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_wait_for_stream(borrowed->device, stream);
    PyEval_RestoreThread(python);
    return gnpy_succeeded(status);
}

bool gnpy_borrow(PyObject *object, bool for_writing, gnpy_borrowed *borrowed) {
    *borrowed = (gnpy_borrowed){NULL, NULL, GN_CPU};
    if (PyArray_Check(object) || gnpy_is_device_array(object) || PyArray_IsAnyScalar(object) ||
        PyList_CheckExact(object) || PyTuple_CheckExact(object) || PyType_Check(object) ||
        object == Py_None) {
        return true;
    }
    void *stream = NULL; // the legacy stream, to the driver
    const bool ok = find(object, for_writing, borrowed, &stream) &&
                    (!borrowed->layout || make_usable(borrowed, stream));
    if (!ok || !borrowed->layout) {
        Py_CLEAR(borrowed->layout);
        Py_CLEAR(borrowed->owner);
    }
    return ok;
}

PyObject *gnpy_adopt(PyObject *object, bool for_writing) {
    gnpy_borrowed borrowed;
    if (!gnpy_borrow(object, for_writing, &borrowed)) {
        return NULL;
    }
    if (!borrowed.layout) {
        return Py_NewRef(object);
    }
    gn_view view;
    PyObject *adopted = NULL;
    if (gnpy_view_ndarray(borrowed.layout, &view) &&
        (!for_writing || gnpy_check_writable(&view, PyArray_ISWRITEABLE(borrowed.layout)))) {
        view.on_gpu = true;
        adopted = gnpy_device_array_over(&view, borrowed.device, borrowed.owner);
    }
    Py_DECREF(borrowed.layout);
    Py_DECREF(borrowed.owner);
    return adopted;
}
