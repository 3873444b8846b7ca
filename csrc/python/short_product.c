#include "python/array.h"

#include "cpu/short_product.h"
#include "cpu/slice_sum.h"
#include "portable/order.h"
#include "python/errors.h"
#include "python/options.h"

enum {
    FEW_ELEMENTS = 2048,
    FEW_TERMS = 1 << 16
};

static bool is_matrix(const gn_view *view, gn_dtype dtype) {
    return view->rank == 2 && view->dtype == dtype &&
           (gn_is_float(dtype) || gn_is_complex(dtype)) && !view->swapped;
}

static PyObject *of_matrices(PyObject *first, PyObject *second) {
    gnpy_array a;
    gnpy_array b;
    gn_call call;
    a.object = first;
    b.object = second;
    if (!gnpy_array_describe(&a) || !gnpy_array_describe(&b) || !gnpy_call_begin(&call, NULL)) {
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

// (a, b), which are ndarrays.
static PyObject *short_product(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *a = NULL;
    PyObject *b = NULL;
    return PyArg_ParseTuple(arguments, "O!O!", &PyArray_Type, &a, &PyArray_Type, &b)
               ? of_matrices(a, b)
               : NULL;
}

static bool is_factor(PyObject *thing) {
    PyArrayObject *array = (PyArrayObject *)thing;
    return PyArray_CheckExact(thing) && PyArray_TYPE(array) == NPY_DOUBLE &&
           PyArray_ISNOTSWAPPED(array) && PyArray_NDIM(array) >= 1 && PyArray_NDIM(array) <= 2 &&
           PyArray_SIZE(array) > 0 && PyArray_SIZE(array) <= FEW_ELEMENTS;
}

// A row of a packed matrix is summed as a vector is.
static PyObject *with_vector(PyArrayObject *a, PyArrayObject *x) {
    const int last = PyArray_NDIM(a) - 1;
    const gn_slice_sum sum_of = gn_find_slice_sum();
    PyObject *result = PyArray_SimpleNew(last, PyArray_DIMS(a), NPY_DOUBLE);
    for (npy_intp row = 0; result && row < PyArray_SIZE((PyArrayObject *)result); row++) {
        ((double *)PyArray_DATA((PyArrayObject *)result))[row] = sum_of(
            sizeof(double), PyArray_BYTES(a) + row * PyArray_STRIDE(a, 0), PyArray_STRIDE(a, last),
            PyArray_DATA(x), PyArray_STRIDE(x, 0), PyArray_DIM(x, 0), 1);
    }
    return PyArray_Return((PyArrayObject *)result);
}

// (a function of gpunum/_loops/ordered.py, its arguments). This takes the commonest small products,
// for which that would take several times as long as NumPy does.
static PyObject *small_product_or(PyObject *Py_UNUSED(module), PyObject *const *argument,
                                  Py_ssize_t count, PyObject *keywords) {
    if (!gnpy_expect_arguments(gn_min(count, 1), 1)) {
        return NULL;
    }
    if (count == 3 && !keywords && is_factor(argument[1]) && is_factor(argument[2])) {
        PyArrayObject *a = (PyArrayObject *)argument[1];
        PyArrayObject *b = (PyArrayObject *)argument[2];
        const npy_intp length = PyArray_DIM(b, 0);
        const bool is_vector = PyArray_NDIM(a) == 1;
        if (length == PyArray_DIM(a, !is_vector) && PyArray_NDIM(b) == 1 &&
            (is_vector || PyArray_IS_C_CONTIGUOUS(a))) {
            return with_vector(a, b);
        }
        if (!is_vector && length == PyArray_DIM(a, 1) && PyArray_NDIM(b) == 2 &&
            length <= GN_SHORT_SEQUENCE && PyArray_DIM(a, 0) * PyArray_SIZE(b) <= FEW_TERMS) {
            return of_matrices(argument[1], argument[2]);
        }
    }
    return PyObject_Vectorcall(argument[0], argument + 1, count - 1, keywords);
}

PyMethodDef gnpy_short_product_methods[] = {
    {"short_product", short_product, METH_VARARGS, NULL},
    GNPY_METHOD("small_product_or", small_product_or, METH_FASTCALL | METH_KEYWORDS),
    {NULL, NULL, 0, NULL}};
