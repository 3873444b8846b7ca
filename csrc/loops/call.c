#include "loops/call.h"

#include "loops/blocks.h"

// What shares the memory of an argument, or of anything else, could not be copied to a block.
static bool is_new(PyObject *result) {
    bool is = true;
    for (Py_ssize_t i = 0; is && PyTuple_Check(result) && i < PyTuple_GET_SIZE(result); i++) {
        is = is_new(PyTuple_GET_ITEM(result, i));
    }
    while (is && PyArray_Check(result) &&
           !PyArray_CHKFLAGS((PyArrayObject *)result, NPY_ARRAY_OWNDATA)) {
        result = PyArray_BASE((PyArrayObject *)result);
        is = result != NULL;
    }
    return is;
}

bool gnlp_call(gnlp_border *border, const gnlp_type *type, const long *words,
               const gnlp_type *result_type, long *result) {
    gnlp_free_owners(border);
    PyObject *all = gnlp_make(border, type, words);
    PyObject *made = NULL;
    if (all) {
        PyObject *names = PyTuple_GET_ITEM(all, PyTuple_GET_SIZE(all) - 1);
        made = PyObject_Vectorcall(PyTuple_GET_ITEM(all, 0), PySequence_Fast_ITEMS(all) + 1,
                                   PyTuple_GET_SIZE(all) - 2 - PyTuple_GET_SIZE(names),
                                   PyTuple_GET_SIZE(names) ? names : NULL);
    }
    const bool ok = made && is_new(made) && gnlp_take(border, result_type, made, result) > 0;
    Py_XDECREF(all);
    Py_XDECREF(made);
    return ok;
}
