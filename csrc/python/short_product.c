#include "python/array.h"

#include "cpu/short_product.h"
#include "portable/order.h"
#include "python/errors.h"
#include "python/options.h"

static bool is_matrix(const gn_view *view, gn_dtype dtype) {
    return view->rank == 2 && view->dtype == dtype &&
           (gn_is_float(dtype) || gn_is_complex(dtype)) && !view->swapped;
}

// (a, b), which are ndarrays.
static PyObject *short_product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gnpy_array a;
    gnpy_array b;
    gn_call call;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyArray_Type, &a.object, &PyArray_Type, &b.object) ||
        !gnpy_array_describe(&a) || !gnpy_array_describe(&b) || !gnpy_call_begin(&call, NULL)) {
        return NULL;
    }
    if (!is_matrix(&a.view, b.view.dtype) || !is_matrix(&b.view, a.view.dtype) ||
        a.view.shape[1] != b.view.shape[0] || a.view.shape[1] > GN_SHORT_SEQUENCE) {
        return PyErr_Format(PyExc_ValueError, "these are not the factors of a short product");
    }
    const npy_intp shape[] = {a.view.shape[0], b.view.shape[1]};
    PyObject *result = PyArray_SimpleNew(2, shape, PyArray_TYPE((PyArrayObject *)a.object));
    if (!result) {
        return NULL;
    }
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_short_product(&a.view, &b.view, PyArray_BYTES((PyArrayObject *)result),
                                        call.options.cpu_threads);
    PyEval_RestoreThread(python);
    if (!gnpy_succeeded(status)) {
        Py_CLEAR(result);
    }
    return result;
}

PyMethodDef gnpy_short_product_methods[] = {{"short_product", short_product, METH_VARARGS, NULL},
                                            {NULL, NULL, 0, NULL}};
