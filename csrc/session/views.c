#include "session/views.h"

#include "python/device_array.h"
#include "python/dtype.h"

PyObject *gntr_ndarray_at(PyObject *base, char *data, const gn_view *view, PyArray_Descr *dtype,
                          bool is_writable) {
    PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, dtype, view->rank, view->shape, view->stride, data,
                             is_writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(base)) < 0) {
        Py_CLEAR(array);
    }
    return array;
}

PyObject *gntr_ndarray_view(PyObject *base, int64_t offset, const gn_view *view, bool is_writable) {
    PyArrayObject *array = (PyArrayObject *)base;
    return gntr_ndarray_at(base, PyArray_BYTES(array) + offset, view,
                           (PyArray_Descr *)Py_NewRef(PyArray_DESCR(array)),
                           is_writable && PyArray_ISWRITEABLE(array));
}

PyObject *gntr_ndarray_over(PyObject *base, const gn_view *view, bool is_writable) {
    PyArray_Descr *dtype = gnpy_descriptor(view->dtype);
    if (view->swapped) {
        Py_SETREF(dtype, PyArray_DescrNewByteorder(dtype, NPY_SWAP));
    }
    return dtype ? gntr_ndarray_at(base, view->data, view, dtype, is_writable) : NULL;
}

PyObject *gntr_array_view(PyObject *array, int64_t offset, const gn_view *view) {
    return PyArray_Check(array) ? gntr_ndarray_view(array, offset, view, true)
                                : gnpy_device_array_view((gnpy_device_array *)array, offset,
                                                         view->rank, view->shape, view->stride);
}
