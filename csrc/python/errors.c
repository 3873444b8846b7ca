#include "python/errors.h"

static PyObject *exception_for[GN_ERROR_VALUE + 1];
static bool outage_reported;

// `attributes` become class attributes, the defaults for instances that users make.
static PyObject *add_class(PyObject *module, const char *name, PyObject *bases,
                           PyObject *attributes, const char *doc) {
    PyObject *type = bases ? PyErr_NewExceptionWithDoc(name, doc, bases, attributes) : NULL;
    if (type && PyModule_AddType(module, (PyTypeObject *)type) < 0) {
        Py_CLEAR(type);
    }
    return type;
}

bool gnpy_add_errors(PyObject *module) {
    PyObject *log = Py_BuildValue("{ss}", "log", "");
    PyObject *code = Py_BuildValue("{siss}", "code", 0, "name", "");
    PyObject *base = log && code ? add_class(module, "gpunum.Error", PyExc_Exception, NULL,
                                             "The base of gpunum's own exceptions.")
                                 : NULL;
    PyObject *cuda = add_class(module, "gpunum.CudaError", base, code,
                               "A CUDA call failed. `code` and `name` are the driver's.");
    PyObject *memory_bases = cuda ? PyTuple_Pack(2, cuda, PyExc_MemoryError) : NULL;
    // Python refuses to call the __new__ that it would inherit, as Dask does to unpickle it.
    PyObject *memory_new =
        memory_bases ? Py_BuildValue("{sN}", "__new__", PyObject_GetAttrString(base, "__new__"))
                     : NULL;
    exception_for[GN_ERROR_HOST_MEMORY] = PyExc_MemoryError;
    exception_for[GN_ERROR_STOPPED] = PyExc_SystemExit;
    exception_for[GN_ERROR_INDEX] = PyExc_IndexError;
    exception_for[GN_ERROR_ZERO_DIVISION] = PyExc_ZeroDivisionError;
    exception_for[GN_ERROR_VALUE] = PyExc_ValueError;
    exception_for[GN_ERROR_CUDA] = cuda;
    exception_for[GN_ERROR_NO_DEVICE] =
        add_class(module, "gpunum.NoDeviceError", base, NULL,
                  "A GPU was asked for and cannot be used. The message says what is missing.");
    exception_for[GN_ERROR_COMPILE] =
        add_class(module, "gpunum.CompileError", base, log,
                  "A kernel did not compile. `log` holds the compiler's output.");
    exception_for[GN_ERROR_DEVICE_MEMORY] =
        add_class(module, "gpunum.OutOfMemoryError", memory_bases, memory_new,
                  "The GPU's memory, or `memory_limit`, is too small for the call.");
    exception_for[GN_ERROR_DEVICE_LOST] =
        add_class(module, "gpunum.DeviceLostError", cuda, NULL,
                  "The GPU faulted, and is lost to this process until it restarts.");
    Py_XDECREF(memory_new);
    Py_XDECREF(memory_bases);
    Py_XDECREF(base);
    Py_XDECREF(code);
    Py_XDECREF(log);
    return !PyErr_Occurred();
}

// Messages quote paths and compiler output, which need not be UTF-8.
static PyObject *text_of(const char *bytes) {
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "replace");
}

// Takes over `value`.
static bool set_attribute(PyObject *object, const char *name, PyObject *value) {
    const bool ok = value && PyObject_SetAttrString(object, name, value) == 0;
    Py_XDECREF(value);
    return ok;
}

bool gnpy_succeeded(gn_status status) {
    if (!status) {
        return true;
    }
    PyObject *type = exception_for[status->kind];
    PyObject *error = PyObject_CallFunction(type, "N", text_of(status->message));
    bool ok = error != NULL;
    if (ok && status->log) {
        ok = set_attribute(error, "log", text_of(status->log));
    }
    if (ok && status->name) {
        ok = set_attribute(error, "code", PyLong_FromLong(status->code)) &&
             set_attribute(error, "name", text_of(status->name));
    }
    if (ok) {
        PyErr_SetObject(type, error);
    }
    Py_XDECREF(error);
    gn_status_free(status);
    return false;
}

bool gnpy_clean_up(PyObject *function, PyObject *argument, bool ok) {
    const gnpy_exception held = gnpy_set_aside();
    Py_XDECREF(PyObject_CallFunctionObjArgs(function, argument, NULL));
    return gnpy_take_up(held) && ok;
}

bool gnpy_did_not_compile(void) {
    return PyErr_ExceptionMatches(exception_for[GN_ERROR_COMPILE]);
}

bool gnpy_gpu_was_full_or_lost(void) {
    return PyErr_ExceptionMatches(exception_for[GN_ERROR_DEVICE_MEMORY]) ||
           PyErr_ExceptionMatches(exception_for[GN_ERROR_DEVICE_LOST]);
}

bool gnpy_warn_of_outage(void) {
    const gnpy_exception outage = gnpy_set_aside();
    const bool ok =
        outage_reported ||
        PyErr_WarnFormat(PyExc_RuntimeWarning, 2,
                         "gpunum runs on the CPU for as long as the GPU cannot be used: %S",
                         outage.value) == 0;
    outage_reported = ok;
    gnpy_drop(outage);
    return ok;
}

void gnpy_end_outage(void) {
    outage_reported = false;
}
